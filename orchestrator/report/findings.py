"""The figure of each finding's precision and recall."""

import pandas as pd

from orchestrator.report import selection
from orchestrator.report.drawing import Chart, Panel, category
from orchestrator.results.findings import by_finding
from orchestrator.results.outcomes import stored_outcomes
from orchestrator.results.ranking import Ranking
from orchestrator.store import Store

_SYSTEMS = 4
_APART = 0.16  # of a row, so that equal scores do not hide each other


def findings(store: Store, ranking: Ranking) -> Chart | None:
    """Validation's choice of each kind of system, and then its next choices."""
    systems = ranking.by_validation(ranking.systems)
    first_of_kind = systems[~systems["kind"].duplicated()]
    keys = list(dict.fromkeys([*first_of_kind.index, *systems.index]))[:_SYSTEMS]
    names = selection.system_names(systems, ranking.varied)
    tables = {
        names[key]: by_finding(found)
        for key in keys
        for _, found in stored_outcomes(store, [ranking.trials["score_id"][key]])
    }
    if not tables:
        return None
    points = pd.concat(
        table.assign(series=name, y=table.index + _APART * (number - (len(tables) - 1) / 2))
        for number, (name, table) in enumerate(tables.items())
    )
    rows = [f"{row.finding} ({row.support:,})" for row in next(iter(tables.values())).itertuples()]
    panels = [
        Panel(measure, "", points.assign(x=points[measure]).dropna(subset="x"), rows=rows)
        for measure in ("recall", "precision")
    ]
    caption = (
        "Each finding's recall and precision, as the rules label the reports, with the number of "
        "references that have it. A system that never names a finding has no precision for it."
    )
    if len(tables) < len(systems):
        caption += f" Shown are {len(tables)} of {len(systems):,} systems, chosen on validation."
    if any(len(systems["members"][key]) > 1 for key in keys):
        caption += " Each system is its first seed."
    return Chart(caption, panels, {name: category(n) for n, name in enumerate(tables)})
