"""`--dry-run`: the plan beside what is stored. It creates nothing."""

from orchestrator.output import note, print_rows
from orchestrator.search.stages import next_stage
from orchestrator.store import NoStoreError, open_store
from orchestrator.sweep.missing import Missing, find_missing
from orchestrator.sweep.naming import check_names
from orchestrator.sweep.plan import Plan
from orchestrator.sweep.scoring import ScoreStore


def preview(plan: Plan, db: str | None, style: str) -> None:
    try:
        with open_store(db) as store:
            check_names([plan], store)
            plan = next_stage(plan, store)
            missing = find_missing(plan, store, ScoreStore(store, plan.train_reports))
    except NoStoreError:
        plan = next_stage(plan, None)
        missing = Missing({job.id: job for job in plan.jobs}, {})
    if plan.grid.space and plan.searching:
        print_rows(["setting", "values"], plan.grid.space.describe(), style)
    else:
        _print_trials(plan, missing, style)
    # Other formats are read by programs, which expect rows alone.
    (print if style == "table" else note)(missing.summary(plan))


def _print_trials(plan: Plan, missing: Missing, style: str) -> None:
    names = list(dict.fromkeys(name for key in plan.all_trials for name in plan.varied[key]))

    external = {job.trial.id for job in plan.external if job.id in missing.jobs}

    def row(key: str, model_id: str) -> list[object]:
        jobs = missing.jobs
        lacks = (
            "model"
            if model_id in jobs
            else "outputs"
            if key in jobs or key in external
            else "nothing"
        )
        return [key, model_id, *map(plan.varied[key].get, names), lacks]

    rows = [row(key, trial.model_id) for key, trial in plan.all_trials.items()]
    print_rows(["trial_id", "model_id", *names, "missing"], rows, style)
