"""The driver's side of a search trial: choosing its settings, its next turn, and when it stops."""

from dataclasses import replace
from itertools import islice, pairwise

from drg.settings import Recipe
from drg.training.records import DivergedError, Paused, Progress
from orchestrator.grid import Cell
from orchestrator.search.stages import RANDOM_TRIALS, REDUCTION, plan_of
from orchestrator.store import files, queries, searches
from orchestrator.store.searches import Tried
from orchestrator.store.sweep_writer import Claim
from orchestrator.sweep.job_store import Again, ModelStore
from orchestrator.sweep.plan import Plan
from workers.failures import Failure
from workers.jobs.search import SearchTrial, Turn, TurnResult
from workers.jobs.train import Train, TrainedModel

_ATTEMPTS = 1_000  # to find settings that are possible and new


class SearchStore:
    """Its jobs are all for workers, so one thread calls it."""

    def __init__(self, plan: Plan, models: ModelStore) -> None:
        assert plan.grid.space and plan.search
        self._plan, self._space, self._id = plan, plan.grid.space, plan.search.id
        self._sign = -1 if plan.grid.score.ranking.lower_is_better else 1
        self._models, self._writer, self._store = models, models.writer, models.writer.store
        self._cells: dict[int, Cell] = {}  # by trial
        self._turns: dict[int, Turn] = {}  # each holds the claim on the model that it trains
        self._waiting: set[int] = set()  # for a model that another trial is training

    def claim(self, job: SearchTrial) -> Claim:
        # Later trials are worth more once the scores of the waiting ones are known.
        if job.number > RANDOM_TRIALS and self._waiting and not job.drawn:
            return Claim.WAITING
        self._waiting.discard(job.number)
        if (claim := self._writer.claim(job.id)) is not Claim.OURS:
            return claim
        tried = self._tried()
        trial = tried.get(job.number) or self._draw(job.number, tried)
        if trial.state not in searches.ENDED and _first_stage(self._cell(trial)) in self._bad(
            tried
        ):
            trial = replace(trial, state="stopped", error="another trial stopped this training")
        if trial.state in searches.ENDED:
            self._end(job, trial)
            return Claim.DONE
        job.drawn.update(trial.settings)
        claim = self._prepare_turn(replace(trial, state="queued", error=None))
        if claim is not Claim.OURS:
            self._waiting.add(job.number)
            self._writer.release(job.id)
        return claim

    def inputs(self, job: SearchTrial) -> Turn:
        return self._turns[job.number]

    def report(self, job: SearchTrial, progress: Progress) -> None:
        if isinstance(work := self._turns[job.number].job, Train):
            self._models.report(work, progress)

    def save(self, job: SearchTrial, result: TurnResult) -> Failure | Again | None:
        tried, work = self._tried(), self._turns[job.number].job
        trial = tried.pop(job.number)
        if not isinstance(work, Train):
            assert result is None or isinstance(result, float)
            self._end(job, replace(trial, state="done", score=result))
            return None
        if isinstance(result, TrainedModel):
            if failure := self._models.save(work, result):
                return failure
            paused = trial.epochs if trial.rungs and self._is_first_stage(trial, work) else 0
            epochs = max((point.epoch for point in result.training.curve), default=0)
            trial = replace(trial, epochs=trial.epochs - paused + epochs)
        elif isinstance(result, Paused):
            from orchestrator.search.algorithms import survives

            rung = self._pauses(work.recipe).index(self._turns[job.number].pause)
            skipped = [None] * (rung - len(trial.rungs))
            rungs = [*trial.rungs, *skipped, (result.score, result.loss)]
            trial = replace(trial, epochs=result.epochs, score=result.score, rungs=rungs)
            if not survives(trial, tried.values(), self._space.settings.rungs, self._sign):
                trial = replace(trial, state="stopped")
        elif isinstance(result, DivergedError):
            trial = replace(trial, state="stopped", error="its training diverged")
        if trial.state == "stopped":
            self._end(job, trial)
            (self._models.storage / "unfinished" / work.id).remove()
            return None
        searches.save(self._store, trial)
        return Again()

    def fail(self, job: SearchTrial, message: str) -> None:
        if trial := self._tried().get(job.number):
            self._end(job, replace(trial, state="failed", error=message))

    def _tried(self) -> dict[int, Tried]:
        return searches.tried(self._store, self._id, self._space.settings.trials)

    def _cell(self, trial: Tried) -> Cell:
        """At the first of its seeds."""
        if trial.number not in self._cells:
            self._cells[trial.number] = self._space.cells(trial.point)[0]
        return self._cells[trial.number]

    def _bad(self, tried: dict[int, Tried]) -> set[Recipe]:
        """The trainings that were stopped."""
        stopped = (one for one in tried.values() if one.state == "stopped" and one.point)
        return {_first_stage(self._cell(one)) for one in stopped}

    def _draw(self, number: int, tried: dict[int, Tried]) -> Tried:
        from orchestrator.search.algorithms import suggestions  # which must follow Ray's start

        taken, bad = {self._cell(one) for one in tried.values() if one.point}, self._bad(tried)
        points = suggestions(self._space, tried.values(), number, self._sign)
        for point in islice(points, _ATTEMPTS):
            for cell in self._space.cells(point)[:1]:
                if cell not in taken and _first_stage(cell) not in bad:
                    return Tried(self._id, number, point, self._space.searched(point))
        return Tried(self._id, number, {}, {}, "stopped", "no new settings were left to try")

    def _prepare_turn(self, trial: Tried) -> Claim:
        """Claim the next model that the trial lacks, if there is one."""
        plan = plan_of(self._plan, [self._cell(trial)])
        [decode] = plan.trials.values()
        trial = replace(trial, model_id=decode.model.id)
        searches.save(self._store, trial, plan.new_models())
        self._turns.pop(trial.number, None)
        stored = queries.finished_models(self._store)
        for model in plan.models.values():  # each after its parts
            if model.id in stored:
                if (checkpoint := files.checkpoint_of(stored[model.id])).is_intact():
                    continue
                self._models.reopen(model.id, checkpoint)
            if any(turn.job.id == model.id for turn in self._turns.values()):
                return Claim.WAITING
            if self._writer.claim(model.id) is not Claim.OURS:
                return Claim.ELSEWHERE
            pauses = self._pauses(model.recipe) if self._is_first_stage(trial, model) else []
            pause = next(filter(None, pauses[len(trial.rungs) :]), None)
            self._turns[trial.number] = Turn(model, self._models.inputs(model), pause)
            return Claim.OURS
        self._turns[trial.number] = Turn(decode, [self._models.checkpoint(decode.model.id)])
        return Claim.OURS

    def _is_first_stage(self, trial: Tried, model: Train) -> bool:
        return model.recipe.train == _first_stage(self._cell(trial)).train

    def _pauses(self, recipe: Recipe) -> list[int | None]:
        """Each rung's epoch. None where a short training has the same epoch for the next."""
        train, rungs = recipe.train, self._space.settings.rungs
        ends = [-(-train.epochs // REDUCTION**left) for left in range(rungs, -1, -1)]
        return [train.denoise_epochs + a if a < b else None for a, b in pairwise(ends)]

    def _end(self, job: SearchTrial, trial: Tried) -> None:
        searches.save(self._store, trial)
        if turn := self._turns.pop(job.number, None):
            self._writer.release(turn.job.id)
        self._writer.release(job.id)


def _first_stage(cell: Cell) -> Recipe:
    """What is judged at the rungs: an ensemble's first member, before any SCST."""
    member = next(iter(cell.recipe.members()), cell.recipe)
    return member.base() or member
