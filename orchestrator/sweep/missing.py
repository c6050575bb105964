"""What the store lacks of a plan."""

from dataclasses import dataclass

from orchestrator.store import Store, queries
from orchestrator.store.files import checkpoint_of
from orchestrator.sweep.plan import Plan
from workers.checkpoints import Checkpoint


@dataclass(frozen=True)
class Missing:
    models: list[str]
    trials: list[str]
    baselines: list[str]
    damaged: dict[str, Checkpoint]  # of those models that were trained once already
    needs_workers: bool

    def summary(self, plan: Plan) -> str:
        whole = f"{_count(len(plan.models), 'training')} and {_count(len(plan.trials), 'trial')}"
        left = f"{_count(len(self.models), 'training')} and {_count(len(self.trials), 'trial')}"
        state = f"To run: {left}." if self.trials else "All are stored."
        return f"Sweep {plan.grid.name}: {whole}. {state}"


def find_missing(plan: Plan, store: Store | None) -> Missing:
    """A trial counts as stored only while the weights that wrote it are still its model's."""
    stored_models = queries.finished_models(store) if store else {}
    stored_trials = queries.finished_trials(store) if store else {}
    needed, damaged = set(), {}

    def check(model_id: str) -> None:
        if model_id in stored_models:
            checkpoint = checkpoint_of(stored_models[model_id])
            if checkpoint.is_intact():
                return
            damaged[model_id] = checkpoint
        needed.add(model_id)
        for part in plan.models[model_id].parts:
            check(part)

    for model_id in {trial.model_id for trial in plan.trials.values()}:
        check(model_id)
    trials = [
        key
        for key, trial in plan.trials.items()
        if trial.model_id in needed
        or key not in stored_trials
        or stored_trials[key].weights != stored_models[trial.model_id].weights
    ]
    baselines = [key for key in plan.baselines if key not in stored_trials]
    needs_workers = bool(trials) or any(plan.baselines[key].backbone for key in baselines)
    models = [key for key in plan.models if key in needed]
    return Missing(models, trials, baselines, damaged, needs_workers)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
