import re
import shutil

import pandas as pd
import pytest

from drg.metrics import METRICS, ScoreSettings
from tests.orchestrator.store.filling import SPLITS, drgctl, fill, model, noisy, rows, trial

TEST = SPLITS["test"]
OURS = noisy(TEST, 0.5, "ours")
needs_java = pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")


@pytest.fixture
def files(tmp_path):
    """The arguments that score some outputs, given as lines, against some references."""

    def write(hypotheses, references, suffix=".txt"):
        arguments = ["score"]
        for name, lines in (("hypotheses", hypotheses), ("references", references)):
            (tmp_path / f"{name}{suffix}").write_text("".join(f"{line}\n" for line in lines))
            arguments += [f"--{name}", tmp_path / f"{name}{suffix}"]
        return arguments

    return write


@pytest.fixture
def no_java(monkeypatch, tmp_path):
    METRICS["meteor"].stop()
    monkeypatch.setenv("PATH", str(tmp_path))


@needs_java
def test_a_published_result_is_reproduced(real_data):
    folder = real_data / "iu-xray"
    asked = ["score", "--hypotheses", folder / "cvt2distilgpt2-outputs.csv", "--preset", "r2gen"]
    asked += ["--references", folder / "annotation.json"]
    (cut,) = rows(None, *asked, "--cut-references", "--train", folder / "annotation.json")
    published = {"bleu_1": 0.47341, "bleu_4": 0.17524, "rouge_l": 0.37611, "meteor": 0.19991}
    assert {name: round(cut[name], 5) for name in published} == published
    assert cut["cider"] == pytest.approx(0.6941080384291234, abs=1e-9)
    assert (cut["n"], cut["distinct"], cut["flags"]) == (590, 4, "collapsed")
    (whole,) = rows(None, *asked, "--no-meteor")
    assert round(whole["cider"], 3) == 0.690
    assert whole["signature"] != cut["signature"]


@pytest.mark.usefixtures("no_java")
def test_without_java_the_other_metrics_come_and_nothing_is_stored(db, files, tmp_path):
    asked = files(["1 2 3 5", "6 7 9 8", "1 2 9"], ["1 2 3 4 5", "6 7 8 9", "1 2 9"])
    (row,) = rows(db, *asked)
    assert [row["bleu_2"], row["rouge_l"], row["cider"]] == pytest.approx(
        [0.721869, 0.87381, 4.99224]
    )
    assert row["meteor"] is None
    assert "install Java" in drgctl(db, *asked).stderr
    assert not (tmp_path / "store.db").exists()
    (gaiic,) = rows(db, *asked, "--preset", "gaiic")
    assert gaiic["gaiic"] == pytest.approx((2 * gaiic["cider"] + gaiic["bleu_4"]) / 3)


def test_one_pair_has_no_cider(db, files):
    asked = [*files(["no effusion"], ["no effusion"]), "--no-meteor"]
    assert rows(db, *asked)[0]["cider"] is None
    assert "No cider score" in drgctl(db, *asked).stderr


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("--preset r2gne", "--preset cannot be 'r2gne'; did you mean r2gen?"),
        ("--cut-references", "--cut-references needs --preset r2gen"),
        ("--preset r2gen --cut-references", "add --train"),
        ("--hypothesis-column txt", "--hypothesis-column must name a column"),
        ("--encoding nope", "--encoding names no encoding"),
        ("--sheet one", "--sheet has no effect"),
        ("--metrics bleurt", "--metrics cannot be 'bleurt'"),
        ("--sweep one", "add --name"),
        ("--name gs", "--name cannot be"),
    ],
)
def test_mistakes_name_their_option(db, files, arguments, remedy):
    asked = files(["id,text", "1,a"], ["id,text", "1,a"], ".csv")
    assert remedy in drgctl(db, *asked, *arguments.split(), exit_code=2).stderr


def test_a_stored_system_is_ranked_and_compared_with_the_sweeps_trials(db, store, files):
    gaiic = ScoreSettings(preset="gaiic", meteor=False)
    fill(store, "one", [model()], [(trial(model()), OURS)], score=gaiic)
    backwards = ["id,text", *(f"{s.id},{s.target}" for s in reversed(TEST))]
    asked = [*files(backwards, backwards, ".csv"), "--no-meteor", "--name", "theirs"]
    (printed,) = rows(db, *asked)
    drgctl(db, *asked)  # again, which changes nothing
    fill(store, "one", [model()], [(trial(model()), OURS)], score=gaiic)

    theirs, ours = rows(db, "leaderboard")
    assert (theirs["decoder"], theirs["beta"], theirs["kind"]) == ("theirs", None, "imported")
    assert {key: theirs[key] for key in printed} == printed
    assert (theirs["signature"], theirs["best"], ours["best"]) == (ours["signature"], False, True)
    assert rows(db, "compare", "theirs", "best")[0]["a"] == pytest.approx(1)

    other = [*files(OURS, [s.target for s in TEST]), "--no-meteor", "--name", "theirs"]
    assert "--replace" in drgctl(db, *other, exit_code=2).stderr
    drgctl(db, *other, "--replace")
    assert {row["cider"] for row in rows(db, "leaderboard")} == {ours["cider"]}


@pytest.mark.parametrize("style", ["csv", "json"])
def test_what_samples_exports_scores_and_imports_the_same(db, tmp_path, style):
    texts = ["- Mild cardiomegaly.", "'- quoted already", "=1+1 effusion", "No change; 'stable'."]
    ids = ["-00117", "+2", "'-3", "007"]
    columns = {"id": ids, "patient": list("ppqr"), "output": texts[::-1], "reference": texts}
    pd.DataFrame(columns).to_json(both := tmp_path / "both.json", orient="records")

    def score(path, *options):
        return rows(
            db, "score", "--hypotheses", path, "--references", path, "--no-meteor", *options
        )

    (stored,) = score(both, "--name", "theirs")
    exported = tmp_path / f"exported.{style}"
    printed = drgctl(db, "samples", "theirs", "--sort", "input", "--format", style).stdout
    exported.write_text(printed)
    assert score(exported)[0].items() <= stored.items()
    assert score(exported, "--name", "theirs") == [stored]
    exported.write_text(printed.replace("position", "order"))
    assert "Imported order for 4" in drgctl(db, "import-scores", exported).stderr


def test_it_says_what_it_read_and_adds_metrics(db, files, plugin):
    path = plugin(
        "import drg\n"
        "class Length(drg.Metric, name='length'):\n"
        "    def score(self, hypothesis, reference):\n"
        "        return len(hypothesis)\n"
    )
    asked = files(["case,output", "B,b", "A,aaa"], ["case,target", "A,a", "B,b"], ".csv")
    asked += ["--no-meteor", "--plugin", path, "--metrics", "length"]
    assert rows(db, *asked)[0]["length"] == 2
    assert re.search("column output .* column target .* joined on case", drgctl(db, *asked).stderr)


def test_a_plugins_error_shows_its_line_but_no_report(db, files, plugin, tmp_path):
    path = plugin(
        "import drg\n"
        "class Broken(drg.Metric, name='broken'):\n"
        "    def score(self, hypothesis, reference):\n"
        "        return float(hypothesis)\n"
        "class Unread(drg.Format, name='unread'):\n"
        "    def read(self, path):\n"
        "        yield open(path.read_text())\n"
    )
    (tmp_path / "grid.yaml").write_text("data: {format: unread, path: hypotheses.txt}")
    for line, asked in (
        ("float(hypothesis)", [*files(["SECRET"], ["a"]), "--no-meteor", "--metrics", "broken"]),
        ("open(path.read_text())", ["sweep", "--dry-run", "--grid", tmp_path / "grid.yaml"]),
    ):
        said = drgctl(db, *asked, "--plugin", path, exit_code=1).stderr
        assert line in said
        assert "SECRET" not in said


def test_other_references_need_a_sweep_of_their_own(db, store, files):
    fill(store, "one", [model()], [(trial(model()), OURS)])
    asked = [*files(OURS, OURS), "--no-meteor", "--name", "theirs"]
    assert "name a new sweep" in drgctl(db, *asked, exit_code=2).stderr
    for split in ("test", "val"):
        drgctl(db, *asked, "--sweep", "two", "--split", split)
    assert [(row["sweep"], row["best"]) for row in rows(db, "leaderboard")] == [("two", True)]


@needs_java
def test_rescore_fills_meteor_once_java_is_there(db, files, monkeypatch, tmp_path):
    asked = files(["1 2 3 5", "6 7 9 8", "1 2 9"], ["1 2 3 4 5", "6 7 8 9", "1 2 9"])
    with monkeypatch.context() as patch:
        METRICS["meteor"].stop()
        patch.setenv("PATH", str(tmp_path))
        drgctl(db, *asked, "--name", "theirs")
        assert "install Java" in drgctl(db, "rescore", "--preset", "gaiic", exit_code=1).stderr
    query = "SELECT * FROM leaderboard ORDER BY signature"
    before = rows(db, "sql", query)
    assert [row["meteor"] for row in before] == [None, None]
    assert "1 of 1 trials" in drgctl(db, "rescore").stderr
    assert rows(db, "sql", query) == [
        row | {"meteor": pytest.approx(0.452561, abs=1e-6)} for row in before
    ]
    assert "0 of 1 trials" in drgctl(db, "rescore").stderr


def test_rescore_cuts_references_only_with_the_training_reports(db, store, tmp_path):
    fill(store, "one", [model()], [(trial(model()), OURS)])
    (tmp_path / "train.txt").write_text("w1 w2 w3\n" * 3)
    asked = ["rescore", "--preset", "r2gen", "--cut-references", "--no-meteor"]
    assert "add --train" in drgctl(db, *asked, exit_code=2).stderr
    drgctl(db, *asked, "--train", tmp_path / "train.txt")
    assert rows(db, "leaderboard", "--signature", "r2gen-cut")[0]["bleu_1"] < 0.2
