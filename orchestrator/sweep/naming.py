"""A sweep's name belongs to its grid. A rerun may change the sweep, and another study may not."""

from collections.abc import Sequence

from ruamel.yaml import YAML

from drg.errors import InputError
from orchestrator.output import note
from orchestrator.store import Store, imported, queries
from orchestrator.sweep.plan import Plan


def check_names(plans: Sequence[Plan], store: Store) -> None:
    """Refuse a name that is another study's, and tell of trials that a grid no longer has."""
    named: dict[str, Plan] = {}
    for plan in plans:
        first, path = named.setdefault(plan.grid.name, plan), plan.grid.document.path
        if grid_file(first, store) != grid_file(plan, store):
            raise InputError(
                f"{first.grid.document.path} and {path} are both named {plan.grid.name}; "
                "give one a `name` of its own"
            )
        _check_name(plan, store)
        _check_external(plan, store)


def grid_file(plan: Plan, store: Store) -> str | None:
    document = plan.grid.document
    return store.relative(document.path.resolve()) if document.is_file else None


def _check_name(plan: Plan, store: Store) -> None:
    grid = plan.grid
    sweep = next((one for one in queries.all_sweeps(store) if one.name == grid.name), None)
    if sweep is None:
        return
    same_file = sweep.file is not None and sweep.file == grid_file(plan, store)
    if not same_file and not _same_data(plan, store, sweep):
        source = f", from {(store.folder / sweep.file).resolve()}" if sweep.file else ""
        raise InputError(
            f"{grid.document.path}: the store already has a sweep named {grid.name} on other "
            f"data{source}; give this grid a `name` of its own, or `drgctl delete` that sweep"
        )
    if grid.space:  # whose trials are not known yet
        return
    listed = queries.all_trials(store, grid.name).values()
    planned = plan.all_trials
    if dropped := sum(trial.kind == "model" and trial.id not in planned for trial in listed):
        note(
            f"A change to the grid, its data or a plugin drops {dropped:,} of the trials of the "
            f"sweep {grid.name}. They stay in the store, and return if it is undone."
        )


def _check_external(plan: Plan, store: Store) -> None:
    """Sweeps on the same data share trials, and a trial has one set of each name."""
    others = (s for s in queries.all_sweeps(store) if s.data_id == plan.data_id)
    for sweep in (s for s in others if s.name != plan.grid.name and plan.external_split_ids):
        theirs = YAML(typ="safe").load(sweep.grid)["data"].get("external") or {}
        for name in plan.external_split_ids.keys() & set(map(str, theirs)):
            stored = imported.sweep_split(store, sweep.name, name)
            if stored not in (None, plan.external_split_ids[name]):
                raise plan.grid.document.error(
                    ("data", "external", name),
                    f"the sweep {sweep.name} has the same training data, and other samples as its "
                    f"set {name}; give this set another name",
                )


def _same_data(plan: Plan, store: Store, sweep: queries.Sweep) -> bool:
    if sweep.data_id:
        return sweep.data_id == plan.data_id
    # Only its test samples are known, and a new split may have put them anywhere.
    split_id = imported.sweep_split(store, sweep.name, "test")
    stored = queries.split_samples(store, split_id) if split_id else []
    known = {s.target for split in (plan.data.train, *plan.data.splits.values()) for s in split}
    return 2 * sum(sample.target in known for sample in stored) >= len(stored)
