import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import drg
from drg.metrics import (
    References,
    ScoreSettings,
    UnavailableError,
    corpus_scores,
    sample_scores,
)
from drg.metrics.aligner import Aligner
from drg.metrics.meteor import Meteor
from tests.drg.metrics.texts import HYPOTHESES, REFERENCES, reports, spoil

PAIRS = [
    ("the lungs are clear .", "the lungs are clear ."),
    ("no pleural effusions are seen .", "there is no pleural effusion ."),
    ("the heart is big", "the heart is large and the aorta is tortuous ."),
    ("there is a lot of fluid", "there is plenty of fluid in the chest"),
    ("the the of", "the of the"),
    ("结 节 5 mm", "左 肺 结 节 5 mm"),
    ("102 14", "100 14"),
    ("", "clear lungs"),
    ("normal", "fracture"),
]


def each(meteor, hypotheses, references, preset="default"):
    prepared = References(references, ScoreSettings(preset=preset))
    return sample_scores(prepared.statistics(hypotheses, [Meteor()]))["meteor"]


def test_scores_equal_those_that_java_works_out(meteor):
    def ask(line, replies):
        meteor._requests.put(f"{line}\n".encode())
        return [meteor._replies.get(timeout=120).decode().strip() for _ in range(replies)]

    counts = [ask(f"SCORE ||| {reference} ||| {output}", 1)[0] for output, reference in PAIRS]
    *samples, corpus = map(float, ask(" ||| ".join(["EVAL", *counts]), len(PAIRS) + 1))
    hypotheses, references = zip(*PAIRS, strict=True)
    statistics = References(references).statistics(hypotheses, [Meteor()])
    assert sample_scores(statistics)["meteor"] == pytest.approx(samples, rel=0, abs=1e-9)
    assert corpus_scores(statistics)["meteor"] == pytest.approx(corpus, rel=0, abs=1e-9)


@pytest.mark.parametrize("preset", ["default", "r2gen"])
def test_line_breaks_and_separators_are_only_text(meteor, preset):
    plain, barred = "no pleural effusion", "no pleural ||| effusion"
    hypotheses = ["no pleural\neffusion", "no\rpleural effusion", barred, "no pleural", "\ud800"]
    scores = each(meteor, hypotheses, [plain, plain, barred, barred, plain], preset)
    assert scores[:3] == pytest.approx([1, 1, 1])
    assert scores[3] < 0.5


def test_threads_get_their_own_replies_to_more_than_a_pipe_holds(meteor):
    references = reports(1500, words=500, longest=12)
    systems = [references, spoil(references, 0.5), [""] * len(references)]
    with ThreadPoolExecutor(3) as pool:
        perfect, spoilt, empty = pool.map(lambda texts: each(meteor, texts, references), systems)
    assert perfect == pytest.approx([1] * len(references))
    assert 0.1 < sum(spoilt) / len(spoilt) < 0.9
    assert not any(empty)


@pytest.fixture
def java(tmp_path, monkeypatch):
    """Put a shell script in Java's place."""

    def install(script):
        (tmp_path / "java").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "java").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("script", "message"),
    [("exit 1", "stopped"), ("echo Error; exec sleep 60", "gave an unreadable answer")],
)
def test_a_broken_java_is_named(java, script, message):
    java(script)
    process = Aligner()
    with pytest.raises(UnavailableError, match=message):
        process.counts(PAIRS)
    with pytest.raises(UnavailableError, match="has been closed"):
        process.counts(PAIRS)


def test_a_sleeping_java_is_ended_with_its_children(java, tmp_path):
    java(f"sleep 60 & echo $$ $! > {tmp_path}/pids; wait")
    references = reports(5000)  # more than the pipe holds
    with pytest.raises(UnavailableError, match="no answer in 1 seconds"):
        Aligner(timeout=1).counts(list(zip(references, references, strict=True)))
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    deadline = time.monotonic() + 10
    while not all(map(ended, pids)) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert list(map(ended, pids)) == [True, True]


def test_closing_releases_a_waiting_caller(java):
    java("exec sleep 60")
    process = Aligner()
    threading.Timer(0.2, process.close).start()
    with pytest.raises(UnavailableError, match=r"stopped|closed"):
        process.counts(PAIRS)


def test_without_java_the_other_scores_remain(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(Meteor, "_aligner", None)
    with pytest.warns(UserWarning, match="no meteor score: .*install Java"):
        scores = drg.score(HYPOTHESES, REFERENCES)
    assert scores["meteor"] is None
    assert scores["cider"] == pytest.approx(4.992240)
