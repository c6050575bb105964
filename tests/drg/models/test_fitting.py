"""Token limits and vocabularies that fit the data, in a plan and in training."""

import json

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

import drg
from drg.data import Dataset, Sample
from drg.errors import InputError
from drg.models import token_counts
from drg.models.families import Family
from drg.models.fitting import Fit, fit_to_data
from drg.models.limits import Capacity, with_limits
from drg.models.vocabulary import Vocabulary
from drg.settings import Recipe
from drg.training.run import train
from tests.drg import tiny

NODULE = "Nodule < 5 mm, ≥ 3 µm"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def dataset(train, test=None):
    train, test = (
        tuple(Sample(str(i), *pair) for i, pair in enumerate(pairs))
        for pairs in (train, test or train)
    )
    return Dataset(train=train, val=(), test=test, left_out={})


def words(count):
    return " ".join(["7"] * count)


def fit(recipe, data):
    return fit_to_data([recipe.model], data)[recipe.model]


def like_t5(characters):
    """A Unigram vocabulary that normalises its text, and has no token for other characters."""
    pieces = [(piece, -1.0) for piece in ("<pad>", "</s>", "<unk>", "▁", *characters)]
    backend = Tokenizer(models.Unigram(pieces, unk_id=2))
    backend.normalizer = normalizers.NFKC()
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    markers = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **markers)


def pretrained(folder, model, tokenizer, **train):
    model.save_pretrained(folder / "base")
    tokenizer.save_pretrained(folder / "base")
    return Recipe.build(
        {"pretrained": str(folder / "base"), "dropout": 0}, {"epochs": 1, **train}
    ).pinned()


@pytest.mark.parametrize(
    ("given", "longest", "capacity", "limits"),
    [
        ({}, (230, 80), Capacity(), (230, 80)),
        ({}, (400, 150), Capacity(), (500, 150)),
        ({"max_source_tokens": 10}, (400, 150), Capacity(), (10, 150)),
        ({}, (9, 9), Capacity(both=310), (230, 80)),
        ({}, (2000, 150), Capacity(both=1000), (850, 150)),
        ({}, (100, 2000), Capacity(both=1000), (100, 900)),
        ({}, (2000, 2000), Capacity(both=1000), (500, 500)),
        ({"max_target_tokens": 900}, (400, 9), Capacity(both=1000), (100, 900)),
        ({}, (40, 10), Capacity(both=60), (45, 15)),
        ({}, (2000, 150), Capacity(1022, 1021), (1022, 150)),
    ],
)
def test_limits_fit_the_texts_as_far_as_the_model_can_attend(given, longest, capacity, limits):
    sources, targets = ([1, length] for length in longest)
    assert with_limits(Family.build(given), sources, targets, capacity).limits == limits


def test_data_that_fits_the_papers_limits_is_named_as_if_they_were_given():
    found = fit(tiny.recipe(), dataset([(words(230), words(80))]))
    assert found.settings == tiny.recipe({"max_source_tokens": 230, "max_target_tokens": 80}).model
    assert (found.identity, found.notes) == ([], [])


@pytest.mark.parametrize("family", ["gpt2", "bart"])
def test_long_reports_are_trained_on_whole_with_the_limits_of_the_plan(tmp_path, family):
    recipe, data = tiny.recipe({"family": family}, epochs=1), dataset([(words(400), words(150))])
    assert train(recipe, data.train, tmp_path / "out").truncated == {"sources": 0, "targets": 0}
    generator = drg.load(tmp_path / "out")
    assert generator.model.settings.limits == fit(recipe, data).settings.limits == (500, 150)
    with pytest.warns(UserWarning, match="1 of the inputs were cut to 500 tokens"):
        generator.generate([words(501), words(500)], max_new_tokens=1)


def test_the_plan_counts_what_is_still_cut():
    data = dataset([(words(9), words(9)), ("7", "7")], [(words(231), "7")])
    assert fit(tiny.recipe({"max_target_tokens": 8}), data).notes == [
        "gpt2: 1 of 1 test sources are cut to 230 tokens; model.max_source_tokens sets the limit.",
        "gpt2: 1 of 2 train targets are cut to 8 tokens; model.max_target_tokens sets the limit.",
    ]


def test_a_pretrained_model_is_filled_to_its_last_position(tmp_path):
    model = tiny.causal_lm(n_positions=64)
    recipe = pretrained(tmp_path, model, Vocabulary.learn(["7"], 300).tokenizer)
    data = dataset([(words(100), words(10))])
    found = fit(recipe, data)
    assert found.settings.limits == (51, 10)
    assert found.notes[0].endswith("cut to 51 tokens; the model can attend to no more.")
    assert train(recipe, data.train, tmp_path / "out").truncated == {"sources": 1, "targets": 0}
    too_long = Recipe.build(recipe.resolved()["model"] | {"max_source_tokens": 70}, {})
    with pytest.raises(InputError, match="lower them by 10"):
        fit(too_long, data)


def test_a_model_from_elsewhere_reads_long_sources(tmp_path):
    pretrained(tmp_path, tiny.seq2seq("t5"), like_t5("7"))
    assert drg.load(tmp_path / "base").model.prompts([Sample("1", words(400), "")], None)[1] == 0


def test_a_rerun_tokenises_nothing(monkeypatch):
    data = dataset([(words(400), "7")])
    first = fit(tiny.recipe(), data)
    monkeypatch.delattr(token_counts, "_count")
    assert fit(tiny.recipe(), data) == first


def test_characters_that_a_vocabulary_lacks_are_learnt_and_written(tmp_path):
    model = tiny.seq2seq("t5", eos_token_id=1, decoder_start_token_id=0, initializer_factor=1.0)
    recipe = pretrained(tmp_path, model, like_t5("Nodule5m,3c2abfghij"), epochs=120, lr=1e-2)
    data = dataset([(NODULE, NODULE), ("2 cm²", "2 cm²")])
    found = fit(recipe, data)
    assert found.identity
    assert found.notes[0].endswith("characters added to its vocabulary: 4.")
    train(recipe, data.train, tmp_path / "out")
    assert drg.load(tmp_path / "out").generate([NODULE, "2 cm²"]) == [NODULE, "2 cm²"]
    stock = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert stock.decode(stock.encode(NODULE), skip_special_tokens=True) == NODULE
    assert not fit(recipe, dataset([("Nodule", "5 mm")])).identity


def test_added_characters_leave_a_word_piece_vocabularys_ids_alone():
    backend = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "##a": 2}, unk_token="[UNK]"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.WhitespaceSplit(), decoders.WordPiece()
    markers = {"unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
    stock = Vocabulary(PreTrainedTokenizerFast(tokenizer_object=backend, **markers))
    wider = stock.covering(["µa aµ"])
    assert wider.decode(wider.encode(["µa aµ"])) == ["µa aµ"]
    assert stock.backend.get_vocab().items() <= wider.backend.get_vocab().items()
    assert stock.covering(["aa"]) is stock


def test_a_vocabulary_of_whole_tokens_gains_only_those_that_it_lacks():
    stock = Vocabulary.learn(["7 18"], 300)
    assert stock.covering(["18 7"]) is stock
    wider = stock.covering(["7 81"])
    assert (len(wider) - len(stock), wider.decode(wider.encode(["81 18"]))) == (1, ["81 18"])


def test_a_model_with_a_temperature_but_no_sampling_is_saved(tmp_path):
    recipe = pretrained(tmp_path, tiny.causal_lm(), Vocabulary.learn(["7"], 300).tokenizer)
    generation = {"temperature": 0.6, "top_p": 0.9, "do_sample": False, "eos_token_id": [3, 4]}
    (tmp_path / "base/generation_config.json").write_text(json.dumps(generation))
    train(recipe, [Sample("1", "7", "7")], tmp_path / "out")
    saved = json.loads((tmp_path / "out/generation_config.json").read_text())
    assert (saved["eos_token_id"], "temperature" in saved) == ([3, 4], False)


def test_muon_by_role_renames_only_the_models_that_it_changes():
    data = dataset([(" ".join(map(str, range(28))), "1")])  # 32 tokens, with the markers

    def marked(optimizer="muon", **model):
        (fit,) = fit_to_data([Family.build({"heads": 2, **model})], data).values()
        return fit.identity_with(optimizer) != fit.identity

    assert marked(family="bart", width=32) and marked(family="bart", width=8)
    assert not marked(family="bart", width=16) and not marked(family="gpt2", width=32)
    assert not marked("adamw", family="bart", width=32)
    xlinear = Fit(Family.build({"family": "xlinear"}), [], [], tokens=500)
    assert xlinear.identity_with("muon") and not xlinear.identity_with("adamw")
