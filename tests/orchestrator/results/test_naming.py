import pytest

from tests.orchestrator.store.filling import baseline, drgctl, fill, model, rows, trial

MODELS = [model(beta, seed) for beta in (0.0, 0.6) for seed in (0, 1)]
LATER = model(0.9)


@pytest.fixture(autouse=True)
def stored(store):
    systems = [(trial(each), 0.3 + each.settings["train"]["beta"]) for each in MODELS]
    fill(store, "first", MODELS, [*systems, (baseline(), 0.1)])
    fill(store, "later", [LATER], [(trial(LATER), 0.5), (baseline("constant"), 0.1)])


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("best", trial(MODELS[2])),
        ("nearest", baseline()),
        ("beta=0", trial(MODELS[0])),
        ("beta=0,seed=1", trial(MODELS[1])),
        (trial(MODELS[3]).id[:6].upper(), trial(MODELS[3])),
    ],
)
def test_every_kind_of_name_is_looked_up_in_the_sweep(db, name, meant):
    assert rows(db, "samples", name, "--sweep", "first")[0]["trial_id"] == meant.id
    compared = drgctl(db, "compare", name, trial(LATER).id, "--sweep", "first").stdout
    assert f"A is {name}: {meant.id[:8]}" in compared


def test_the_latest_sweep_is_the_default(db, tmp_path):
    assert rows(db, "samples", "best")[0]["trial_id"] == trial(LATER).id
    refused = drgctl(db, "export", "nearest", tmp_path / "out", "--sweep", "first", exit_code=2)
    assert f"trial {baseline().id} has no model" in refused.stderr
