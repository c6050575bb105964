"""`--dry-run`: the plan beside what is stored. It creates nothing."""

from orchestrator.output import note, print_rows
from orchestrator.store import NoStoreError, open_store
from orchestrator.sweep.missing import find_missing
from orchestrator.sweep.naming import check_name
from orchestrator.sweep.plan import Plan


def preview(plan: Plan, db: str | None, style: str) -> None:
    try:
        with open_store(db) as store:
            check_name(plan, store)
            missing = find_missing(plan, store)
    except NoStoreError:
        missing = find_missing(plan, None)
    untrained, undecoded = set(missing.models), set(missing.trials)
    names = list(dict.fromkeys(name for key in plan.trials for name in plan.varied[key]))

    def row(key: str, model_id: str) -> list[object]:
        lacks = "model" if model_id in untrained else "outputs" if key in undecoded else "nothing"
        return [key, model_id, *map(plan.varied[key].get, names), lacks]

    rows = [row(key, trial.model_id) for key, trial in plan.trials.items()]
    print_rows(["trial_id", "model_id", *names, "missing"], rows, style)
    # Other formats are read by programs, which expect rows alone.
    (print if style == "table" else note)(missing.summary(plan))
