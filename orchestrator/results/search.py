"""A search's trials as a frame."""

import pandas as pd

from drg.errors import InputError
from orchestrator.output import DATA_STYLES, Cell, print_caption
from orchestrator.results.display import print_frame
from orchestrator.settings import all_names, flatten, spell
from orchestrator.store import Store, queries, searches

COLUMNS = ["number", "state", "epochs_run", "score", "model_id", "trial_id", "reason"]


def search_trials(store: Store, sweep: str) -> pd.DataFrame:
    """`COLUMNS`, and then the searched settings. Only a finalist has a `trial_id`."""
    tried, listed = searches.of_sweep(store, sweep), queries.all_trials(store, sweep)
    flat = flatten([one.settings for one in tried], with_defaults=False)
    names = [name for name in all_names(flat) if any(name in settings for settings in flat)]
    rows = [
        [
            *(one.number, one.state, one.epochs, one.score, one.model_id),
            one.trial_id if one.trial_id in listed else None,
            one.error,
            *map(settings.get, names),
        ]
        for one, settings in zip(tried, flat, strict=True)
    ]
    # A plugin may have named a setting like one of the columns.
    headings = [f"setting_{name}" if name in COLUMNS else name for name in names]
    return pd.DataFrame(rows, columns=[*COLUMNS, *headings], dtype=object).convert_dtypes()


def find_search(store: Store, sweep: str | None) -> pd.DataFrame:
    """That of the sweep of this name, or else of the latest."""
    name = queries.find_sweep(store, sweep).name
    if (trials := search_trials(store, name)).empty:
        raise InputError(f"the sweep {name} has searched nothing; give its grid a `search` section")
    return trials


def print_search(store: Store, sweep: str | None, style: str) -> None:
    trials = find_search(store, sweep)
    if style not in DATA_STYLES:
        settings = trials.iloc[:, len(COLUMNS) :].astype(object).map(spell, na_action="ignore")
        finalists = trials["trial_id"].astype("string").str[:8].rename("finalist")
        scores = trials["score"].map(lambda x: Cell(f"{x:.3f}", number=True), na_action="ignore")
        parts = [trials[COLUMNS[:3]], scores, settings, finalists, trials["reason"]]
        trials = pd.concat(parts, axis=1).dropna(axis=1, how="all")
    print_frame(trials, style)
    metric = queries.find_sweep(store, sweep).metric
    caption = f"score is validation {metric}; a stopped trial's is of greedy outputs, as it stopped"
    print_caption([caption], style)
