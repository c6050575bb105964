import pickle
import subprocess
import sys

import pytest

import drg
from drg.errors import DrgError, InputError
from drg.metrics import Metric, References, ScoreSettings, corpus_scores
from drg.registry import plugins

TWO = '''
import drg
from helpers import WORD

SHARED = 1
STEP = 2

def count(text):
    return text.count(WORD) * STEP

class Words(drg.Metric, name="words"):
    """Counts a word."""

    def score(self, hypothesis, reference):
        return count(hypothesis) * SHARED

class Gap(drg.Metric, name="gap"):
    cap: int = drg.setting(10, at_least=1)
    lower_is_better = True

    def score(self, hypothesis, reference):
        return min(self.cap, abs(len(hypothesis) - len(reference))) * SHARED
'''
RATIO = """
import numpy as np
import drg

class Share(drg.Metric, name="share"):
    power: float = 1.0

    def measure(self, pairs):
        return np.array([[len(t) for t in pairs.hypotheses.texts], [len(t) for t in pairs.references.texts]]).T

    def aggregate(self, sums):
        return (sums[..., :1] / sums[..., 1:]) ** self.power
"""  # noqa: E501
HYPOTHESES, REFERENCES = ["No, No.", "Clear."], ["No effusion at all, none.", "Clear"]


@pytest.fixture
def two(plugin, tmp_path, monkeypatch):
    (tmp_path / "helpers.py").write_text("WORD = 'No'\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield plugin(TWO)
    del sys.modules["helpers"]


def revisions():
    return [Metric.find(name, "metrics")().revision for name in ("words", "gap")]


def test_a_metric_sees_raw_texts_and_gives_a_column_for_each_setting(two):
    scores = drg.score(HYPOTHESES, REFERENCES, metrics=["words", "gap"], cap=[10, 3], meteor=False)
    assert (scores["words"], scores["gap"], scores["gap_cap_3"]) == (2, 5.5, 2)


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("Counts a word.", "Tallies it.", [False, False]),
        ("STEP = 2", "STEP = 2  # why not", [False, False]),
        ("STEP = 2", "STEP = 3", [True, False]),
        ("min(self.cap", "max(self.cap", [False, True]),
        ("SHARED = 1", "SHARED = 2", [True, True]),
        ("STEP = 2", "STEP = 2\ndrg.state = 1", [True, True]),
    ],
)
def test_an_edit_changes_the_revision_of_what_it_reaches(two, plugin, old, new, changed):
    before = revisions()
    plugin(TWO.replace(old, new))
    assert [a != b for a, b in zip(before, revisions(), strict=True)] == changed
    vars(drg).pop("state", None)


def test_the_authors_other_modules_count_too(two, plugin, tmp_path):
    before = revisions()
    (tmp_path / "helpers.py").write_text("WORD = 'Clear'\n")
    plugin(TWO + "# loaded again")
    assert [a != b for a, b in zip(before, revisions(), strict=True)] == [True, False]


def test_a_component_that_was_deleted_from_its_file_is_gone(plugin):
    plugin(RATIO)
    plugin(RATIO.replace('"share"', '"part"'))
    assert {"share", "part"} & Metric.registered().keys() == {"part"}


def test_a_pickled_component_brings_its_file(plugin):
    file = plugin(RATIO)
    sent = pickle.dumps(ScoreSettings.build({"metrics": "share", "power": 2}))
    file.unlink()
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).extra[0].headings)"
    found = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True)
    assert found.stdout.decode().strip() == "['share_power_2.0']"


def test_statistics_are_never_misread_without_their_plugin(plugin):
    plugin(RATIO + TWO[TWO.index("class Gap") :].replace(" * SHARED", ""))
    settings = ScoreSettings.build({"metrics": ["share", "gap"], "power": 2})
    statistics = References(REFERENCES, settings).statistics(HYPOTHESES, settings.extra)
    assert corpus_scores(statistics) == {"gap": 5.5, "share_power_2.0": (13 / 30) ** 2}
    plugin("")
    assert corpus_scores(statistics) == {"gap": 5.5}


def test_the_variable_names_files(plugin, tmp_path, monkeypatch):
    (tmp_path / "named.py").write_text(RATIO)
    monkeypatch.setenv("DRG_PLUGINS", str(tmp_path / "named.py"))
    assert ScoreSettings.build({"metrics": ["share"], "metric": "share"}).metric == "share"


def test_an_installed_package_registers_through_its_entry_point(plugin, tmp_path, monkeypatch):
    (tmp_path / "ours.py").write_text(RATIO)
    (info := tmp_path / "ours-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: ours\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[drg.plugins]\nours = ours\n")
    monkeypatch.syspath_prepend(tmp_path)
    plugins._load_installed.cache_clear()
    try:
        assert Metric.find("share", "metrics")().revision.startswith("1+")
    finally:
        del sys.modules["ours"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = (", r"(?s)line 2.*SyntaxError"),
        ("def f():\n    return 1 / 0\nf()", r"(?s)line 3, in f\n    return 1 / 0.*ZeroDivision"),
        ("class A(drg.Metric, name='bleu'): ...", "drg.metrics.bleu already has a metric named"),
        ("class A(drg.Metric, name='My Own'): ...", "cannot name a metric"),
        ("class A(drg.Metric, name='a'):\n    words: list = ()", "needs a default and the type"),
        ("class A(drg.Metric, name='a'):\n    size: int", "needs a default and the type"),
        ("class A(drg.Metric, name='a'):\n    lower_is_better: bool = True", "drop its type"),
        ("class A(drg.Metric, name='a'):\n    def __init__(self): ...", "cached_property"),
        ("class A(drg.Metric, name='a'):\n    k: int = drg.setting(1, min=0)", "not a bound"),
    ],
)
def test_a_mistake_in_a_plugin_is_named(plugin, source, message):
    with pytest.raises(InputError, match=message):
        plugin(f"import drg\n{source}")
    assert "a" not in Metric.registered()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"metrics": ["gapp"]}, "did you mean gap"),
        ({"metrics": ["gap"], "cap": 0}, "score.cap must be at least 1"),
        ({"cap": 3}, "add gap to score.metrics"),
        ({"metric": "gap"}, "only with gap in score.metrics"),
        ({"metrics": ["gap"], "cap": [2, 3], "metric": "gap"}, "choose from gap_cap_2, gap_cap_3"),
    ],
)
def test_a_mistake_in_the_score_section_is_named(two, given, message):
    with pytest.raises(InputError, match=message):
        ScoreSettings.build(given)


def test_a_score_that_is_no_number_is_refused(plugin):
    plugin(
        "import drg\nclass A(drg.Metric, name='a'):\n    def score(self, h, r): return float('inf')"
    )
    with pytest.raises(DrgError, match="the metric a gave a number that is not finite"):
        drg.score(HYPOTHESES, REFERENCES, metrics=["a"], meteor=False)
