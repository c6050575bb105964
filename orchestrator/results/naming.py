"""The one way to name a trial, in every command."""

from drg.errors import InputError
from orchestrator.results import signatures
from orchestrator.results.leaderboard import Query, leaderboard
from orchestrator.results.settings import SEEDS, Filter, settings_of, varying
from orchestrator.results.systems import group
from orchestrator.store import Store, queries
from orchestrator.store.entries import sweep_entries


def find_trial(store: Store, name: str, sweep: str | None = None) -> queries.Trial:
    """Of several seeds, the one whose id the leaderboard shows."""
    return queries.find_trial(store, find_system(store, name, Query(sweep=sweep))[0])


def find_system(store: Store, name: str, query: Query) -> list[str]:
    """The ids of the trials, one for each seed, that a name stands for.

    It is `best`, a baseline's or imported system's name, settings, or the start of a trial's id.
    """
    sweep = queries.find_sweep(store, query.sweep)
    if name == "best":
        systems = (s for ranking in leaderboard(store, query).rankings for s in ranking.systems)
        if best := next((system for system in systems if system.best), None):
            return [entry.trial_id for entry in best.entries]
        raise InputError("no row is best without validation scores; name a trial")
    listed = queries.all_trials(store, sweep.name).values()
    named = [t.id for t in listed if not t.model_id and t.settings["decoder"] == name]
    if len(named) == 1:
        return named
    if "=" not in name:
        return [queries.find_trial(store, name).id]
    on_split = [e for e in sweep_entries(store, sweep.name) if e.split == query.split]
    entries = signatures.under(on_split, sweep, query.signature)
    wanted = Filter({**query.where.wanted, **Filter.parse([name]).wanted})
    found = [entry for entry in entries if wanted.matches(entry)]
    if not found:
        raise wanted.unmatched(entries)
    signatures.only_one(found)
    if len(group(found)) > 1:
        names = [name for name in varying(list(map(settings_of, found))) if name not in SEEDS]
        raise InputError(
            f"the trials with {name} differ in more than their seeds; "
            f"also give {', '.join(names) or 'a trial id'}"
        )
    return [entry.trial_id for entry in found]
