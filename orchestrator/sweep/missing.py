"""What the store lacks of a plan."""

from dataclasses import dataclass

from orchestrator.store import Store, queries
from orchestrator.store.files import checkpoint_of
from orchestrator.sweep.job_store import voters_weights
from orchestrator.sweep.plan import Plan
from orchestrator.sweep.scoring import ScoreStore
from workers.checkpoints import Checkpoint
from workers.jobs.base import AnyJob
from workers.jobs.score import Score


@dataclass(frozen=True)
class Missing:
    jobs: dict[str, AnyJob]
    damaged: dict[str, Checkpoint]  # of the models that were trained once already

    def summary(self, plan: Plan) -> str:
        def both(models: int, trials: int) -> str:
            return f"{_count(models, 'training')} and {_count(trials, 'trial')}"

        if (search := plan.search) and plan.searching:
            size = _count(search.trials, "trial")
            return f"Sweep {plan.grid.name}: a search of {size}. To run: {len(search.left):,}."
        models, trials = (len(self.jobs.keys() & part) for part in (plan.models, plan.all_trials))
        state = f"To run: {both(models, trials)}." if trials else "All are stored."
        if not trials and (
            names := dict.fromkeys(e.name for e in plan.external if e.id in self.jobs)
        ):
            state = f"To run: only their outputs for {', '.join(names)}."
        size = both(len(plan.models), len(plan.all_trials))
        return f"Sweep {plan.grid.name}: {size}{' for its finalists' if search else ''}. {state}"


def find_missing(plan: Plan, store: Store, scores: ScoreStore) -> Missing:
    """A trial counts as stored only while the weights that wrote it are still its model's."""
    models, trials = queries.finished_models(store), queries.finished_trials(store)
    lacking, damaged = set(), {}

    def check(model_id: str) -> None:
        if model_id in models:
            if (checkpoint := checkpoint_of(models[model_id])).is_intact():
                return
            damaged[model_id] = checkpoint
        lacking.add(model_id)
        for part in plan.models[model_id].parts:
            check(part)

    for model_id in {trial.model.id for trial in plan.trials.values()}:
        check(model_id)
    for key, trial in plan.trials.items():
        model_id = trial.model.id
        if (
            model_id in lacking
            or key not in trials
            or trials[key].weights != models[model_id].weights
        ):
            lacking.add(key)
    lacking |= plan.baselines.keys() - trials.keys()
    for key, vote in plan.votes.items():
        whole = key in trials and lacking.isdisjoint(vote.voters)
        if not whole or trials[key].weights != voters_weights(vote, trials):
            lacking.add(key)
    lacking.update([key for key, one in plan.baselines.items() if one.parent_id in lacking])
    stored = {n: queries.evaluated(store, n, key) for n, key in plan.external_split_ids.items()}
    external = [
        e for e in plan.external if e.trial.id in lacking or e.trial.id not in stored[e.name]
    ]
    unscored = lacking | {job.trial.id for job in external}
    lacking.update(job.id for job in external)
    lacking |= plan.search.left if plan.search else set()
    # The store does not know of features, so they are looked over before any job reads them.
    wanted = {need for job in plan.jobs if job.id in lacking for need in job.needs}
    lacking |= wanted & plan.features.keys()

    # Imported systems stand beside the grid's trials, so they get its metrics too.
    listed = queries.all_trials(store, plan.grid.name).values()
    imported = [trial.id for trial in listed if trial.kind == "imported"]
    jobs = [*plan.jobs, *Score.all_of(imported, plan.grid.score)]
    scoring = [job for job in jobs if isinstance(job, Score)]
    lacking.update(job.id for job in scoring if job.trial_id in unscored)
    lacking.update(job.id for job in scores.lacking(scoring))
    return Missing({job.id: job for job in jobs if job.id in lacking}, damaged)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
