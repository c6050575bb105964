import io

import pandas as pd
import pytest

from orchestrator.results.repeats import mark_repeats
from orchestrator.store.records import NewSweep
from orchestrator.store.sweep_writer import SweepWriter
from tests.orchestrator.store.filling import SCORING, SPLITS, drgctl, model, result, rows, trial

DIVERSE = trial(model(), "dcs", rho=0.1)
TARGETS = [sample.target for sample in SPLITS["test"]]
OUTPUTS = [TARGETS[0], "", "- mass, mass and MASS", "a\x1b[2J\nb", *TARGETS[4:]]


@pytest.fixture(autouse=True)
def stored(store):
    candidates = [["no no change", text] for text in OUTPUTS]
    with SweepWriter(store) as writer:
        writer.plan(NewSweep("one", "", SCORING, [model()], [DIVERSE]))
        splits = {"test": SPLITS["test"]}
        writer.finish_trial(
            DIVERSE.id, result(writer, {"test": OUTPUTS}, splits, candidates=candidates)
        )


def order(db, *arguments):
    return [row["position"] for row in rows(db, "samples", DIVERSE.id[:6], *arguments)]


def test_orders(db):
    assert order(db, "--limit", 3) == order(db, "--sort", "best")[-3:] == [1, 2, 3]
    assert order(db, "--sort", "repetitive")[0] == 2
    assert order(db, "--sort", "repetitive")[-1] == 1  # an empty output repeats nothing
    assert order(db, "--sort", "input") == list(range(40))
    assert order(db, "--id", "test5") == [5]
    drgctl(db, "samples", DIVERSE.id, "--id", "nobody", exit_code=2)
    drgctl(db, "samples", DIVERSE.id, "--split", "val", exit_code=2)


def test_candidates_are_shown_with_their_repeats_marked(db):
    printed = drgctl(db, "samples", DIVERSE.id).stdout
    assert "output      - [mass], [mass] and [MASS] (maxTRR 0.500)" in printed
    assert "candidate 1 [no] [no] change (maxTRR 0.667)" in printed
    assert printed.count("sample test") == 10
    assert "\x1b" not in printed


def test_json_exports_the_exact_texts_and_agrees_with_the_view(db):
    printed = drgctl(db, "samples", DIVERSE.id, "--sort", "input", "--format", "json").stdout
    frame = pd.read_json(io.StringIO(printed))
    assert (frame.hypothesis.tolist(), frame.reference.tolist()) == (OUTPUTS, TARGETS)
    view = rows(db, "sql", "SELECT * FROM sample_results ORDER BY position")
    assert set(view[0]) <= set(frame.columns)
    assert frame.cider.tolist() == pytest.approx([row["cider"] for row in view])


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("no node, no.", "[no] node, [no]."),
        ("左肺5mm右肺", "左[肺]5mm右[肺]"),
        ("all different", "all different"),
        ("1 11 1.1 1", "[1] 11 1.1 [1]"),
    ],
)
def test_only_whole_tokens_are_marked(text, marked):
    assert mark_repeats(text, "default") == marked
