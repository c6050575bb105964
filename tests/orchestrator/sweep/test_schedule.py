import random
from dataclasses import dataclass

import pytest

from orchestrator.sweep.schedule import Schedule
from workers.jobs.base import WORKERS, Resources


@dataclass(frozen=True)
class Job:
    id: str
    needs: tuple = ()
    keeps: str | None = None
    pool: str = WORKERS

    @property
    def resources(self):
        return Resources(self.pool, keeps=self.keeps)


def jobs_of(models, decodes):
    return [
        *(Job(model) for model in models),
        *(Job(f"{model}{n}", (model,), model) for model in models for n in range(decodes)),
    ]


def take(schedule, loaded=None, slots=1):
    if job := schedule.peek(WORKERS, loaded, slots):
        schedule.take(job)
    return job


def test_one_worker_decodes_each_model_while_it_has_it():
    schedule, order, loaded = Schedule(jobs_of("ab", 2)), [], None
    while job := take(schedule, loaded):
        order.append(job.id)
        schedule.finish(job)
        loaded = job.keeps or job.id
    assert order == ["a", "a0", "a1", "b", "b0", "b1"]


def test_a_worker_prefers_its_own_model_and_then_helps_with_another():
    schedule = Schedule(jobs_of("ab", 2))
    for job in [take(schedule), take(schedule)]:
        schedule.finish(job)
    assert [take(schedule, "b").id for _ in range(3)] == ["b0", "b1", "a0"]


def test_the_last_training_does_not_wait_behind_decodes():
    schedule = Schedule(jobs_of("abc", 2))
    first, _ = take(schedule, slots=2), take(schedule, slots=2)
    schedule.finish(first)
    assert take(schedule, "a", slots=2).id == "c"


def test_a_failure_drops_all_that_waits_for_it_and_nothing_else():
    features = Job("f")
    stages = [Job("ce", ("f",)), Job("scst", ("f", "ce"))]
    schedule = Schedule([features, *stages, Job("d", ("scst",)), Job("text")])
    assert take(schedule) == features
    assert {job.id for job in schedule.fail(features)} == {"ce", "scst", "d"}
    assert list(schedule.open) == ["text"]


def test_a_backlog_in_another_pool_holds_no_worker_up():
    schedule = Schedule([*jobs_of("a", 2), Job("meteor", ("a0",), pool="java")])
    while job := take(schedule):
        schedule.finish(job)
    assert list(schedule.open) == [schedule.peek("java").id] == ["meteor"]


@pytest.mark.parametrize("seed", range(20))
def test_every_job_finishes_once_and_after_its_needs_despite_lost_workers(seed):
    rng = random.Random(seed)
    jobs = [*jobs_of("abc", 3), Job("s", ("a",)), Job("s0", ("s",), "s")]
    jobs.append(Job("x0", ("stored",)))
    rng.shuffle(jobs)
    schedule, slots = Schedule(jobs), rng.randint(1, 5)
    running, finished, loaded = [], ["stored"], None
    while schedule.open:
        while len(running) < slots and (job := take(schedule, loaded, slots)):
            assert set(job.needs) <= set(finished)
            running.append(job)
        job = running.pop(rng.randrange(len(running)))
        if rng.random() < 0.2:
            schedule.put_back(job)
        else:
            schedule.finish(job)
            finished.append(job.id)
            loaded = job.keeps or job.id
    assert sorted(finished[1:]) == sorted(job.id for job in jobs)
