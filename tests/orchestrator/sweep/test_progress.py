from types import SimpleNamespace

from orchestrator.sweep import progress
from workers.jobs.base import WORKERS, Resources


def jobs(kind, count, pool=WORKERS):
    about = {"kind": kind, "plural": kind, "resources": Resources(pool, wide=kind == "train")}
    return [SimpleNamespace(id=f"{kind}{n}", **about) for n in range(count)]


def test_the_time_left_is_that_of_the_slowest_pool_at_each_kinds_own_speed(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    trains, decodes, scores = jobs("train", 5), jobs("decode", 11), jobs("score", 11, "java")
    display = progress.ProgressDisplay([*trains, *decodes, *scores], str)
    display.slots = 2

    def run(job, seconds):
        display.start(job)
        clock.now += seconds
        display.finish(job)

    run(decodes[0], 10)
    assert display.seconds_left() is None  # a decode tells nothing of a training
    run(trains[0], 100)
    assert display.seconds_left() == (4 * 100 + 10 * 10) / 2
    run(scores[0], 60)
    assert display.seconds_left() == 10 * 60
