import pytest

from drg.settings import Recipe
from orchestrator.settings import flatten, varying


@pytest.mark.parametrize(
    ("first", "second", "varied"),
    [
        ({"decoder": "cs", "k": 5}, {"decoder": "gs"}, ["decoder"]),
        ({"decoder": "mine", "bonus": 1}, {"decoder": "mine"}, ["bonus"]),
        ({"decoder": "ns", "seed": 1}, {"decoder": "ns", "seed": 2}, ["decode_seed"]),
    ],
)
def test_what_varies_is_just_enough_to_tell_trials_apart(first, second, varied):
    assert (
        varying(flatten([{"train": {"seed": 0}, "decode": d} for d in (first, second)])) == varied
    )


def test_a_pretrained_model_goes_by_its_name():
    models = [{}, {"pretrained": "org/small", "revision": "a1"}]
    assert varying(flatten([Recipe.build(each, {}).resolved() for each in models])) == [
        "pretrained"
    ]


def test_a_networks_settings_do_not_vary_for_standing_beside_retrieval():
    network = {
        "model": {"family": "bart", "max_source_tokens": 306},
        "train": {"epochs": 2, "optimizer": "muon"},
        "decode": {"decoder": "gs", "min_new_tokens": 4},
    }
    retrieval = {"model": {"family": "retrieval"}, "train": {}, "decode": {"decoder": "direct"}}
    assert varying(flatten([network, retrieval])) == ["family", "decoder"]


def test_only_a_decoder_that_has_a_utility_shows_one():
    network = {"model": {}, "train": {"seed": 0}}
    trials = [network | {"decode": {"decoder": name}} for name in ("gs", "mbr")]
    trials.append({"model": {}, "decode": {"decoder": "consensus"}})
    assert [each.get("utility") for each in flatten(trials)] == [None, "cider", "cider"]


@pytest.mark.parametrize(("other", "varied"), [("b", "pretrained"), ("a", "max_source_tokens")])
def test_token_limits_vary_only_where_the_models_name_does_not(other, varied):
    models = [{"pretrained": n, "max_source_tokens": k} for n, k in (("a", 230), (other, 356))]
    assert varying(flatten([{"model": each, "train": {"seed": 0}} for each in models])) == [varied]
