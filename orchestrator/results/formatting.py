"""Names and numbers as people read them."""

import math
from collections.abc import Collection
from itertools import count
from typing import TYPE_CHECKING

from orchestrator.output import Cell
from orchestrator.results.flags import COUNTS

if TYPE_CHECKING:
    import pandas as pd

    from orchestrator.results.ranking import Ranking

_LABELLERS = {"findings": "Findings", "chexbert": "CheXbert-14", "chexbert_5": "CheXbert-5"}
_TITLES = {
    **{f"bleu_{n}": f"BLEU-{n}" for n in (1, 2, 3, 4)},
    **{f"rouge_{n}": f"ROUGE-{n.upper()}" for n in "12l"},
    "meteor": "METEOR",
    "cider": "CIDEr",
    "gaiic": "GAIIC",
    **{
        f"{key}_{mean}_f1": f"{name} {mean} F1"
        for key, name in _LABELLERS.items()
        for mean in ("macro", "micro")
    },
    "sembscore": "SembScore",
    "bertscore": "BERTScore",
    "bertscore_rexrank": "BERTScore (ReXrank)",
    **{f"radgraph_xl_{n}": f"RadGraph-XL F1 ({n})" for n in ("simple", "partial", "complete")},
    "radgraph_rexrank": "RadGraph F1 (ReXrank)",
    "ratescore": "RaTEScore",
    "green": "GREEN",
    "max_trr": "maxTRR",
    "alpha": "α",
    "beta": "β",
    "rho": "ρ",
}


def title(name: str) -> str:
    """A metric's or setting's name in print."""
    return _TITLES.get(name, name)


def number(value: float | None, places: int = 3) -> Cell:
    missing = value is None or math.isnan(value)
    return Cell("") if missing else Cell(f"{value:.{places}f}", number=True)


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def scores(
    systems: pd.DataFrame, name: str, *, spread: bool = True, bold: str | None = None
) -> list[Cell]:
    """Each system's mean, with its standard deviation where it has several trials."""
    cells = []
    for key, mean, sd in zip(
        systems.index, systems["value", name], systems["sd", name], strict=True
    ):
        cell = number(mean, 0 if name in COUNTS else 3)
        if spread and name not in COUNTS and not math.isnan(sd):
            cell = cell._replace(text=f"{cell.text}±{sd:.3f}")
        cells.append(cell._replace(bold=True) if key == bold else cell)
    return cells


def intervals(systems: pd.DataFrame, name: str, places: int = 3) -> list[Cell]:
    return [
        Cell("") if math.isnan(low) else Cell(f"{low:.{places}f}–{high:.{places}f}", number=True)
        for low, high in zip(systems["low", name], systems["high", name], strict=True)
    ]


def short_ids(systems: pd.DataFrame, ids: Collection[str]) -> list[str]:
    """Long enough to tell all these ids apart, and followed by the number of other seeds."""
    length = next(n for n in count(6) if len({key[:n] for key in ids}) == len(ids))
    return [
        key[:length] + (f"+{len(members) - 1}" if len(members) > 1 else "")
        for key, members in systems["members"].items()
    ]


def describe_split(trials: pd.DataFrame) -> str:
    split, n, units = (trials[name].iloc[0] for name in ("split", "n", "units"))
    part = f" with {trials['slice'].iloc[0]}" if "slice" in trials else ""
    return f"the {split} split, {n:,} samples{part}" + (
        f" of {units:,} patients" if units < n else ""
    )


def describe_overlap(ranking: Ranking) -> str:
    split, n = (ranking.trials[name].iloc[0] for name in ("split", "n"))
    return f"{ranking.seen:,} of the {n:,} {split} inputs are also in the training split"


def flag_detail(ranking: Ranking, systems: pd.DataFrame, flag: str) -> str:
    """The figures behind a flag, between brackets, over the systems that have it."""
    flagged = systems[[flag in flags for flags in systems["flags"]]]
    trials = ranking.members(flagged)
    match flag:
        case "collapsed":
            rivals = trials[trials["kind"] != "baseline"]  # the constant baseline's 1 is no news
            return (
                f" (down to {(trials if rivals.empty else rivals)['value', 'distinct'].min():.0f})"
            )
        case "no_better_than_baseline":
            name = ranking.baselines["settings"].iloc[0]["decoder"]
            return f" ({name} has {scores(ranking.baselines, ranking.metric)[0].text})"
        case "mixed_precision":
            used = ranking.members(ranking.systems)["precision_used"].value_counts()
            return f" ({', '.join(f'{n:,} in {name}' for name, n in used.items())})"
        case "truncated":
            kinds = {
                "truncated_sources": "training sources",
                "truncated_targets": "training targets",
                "truncated_inputs": "validation and test inputs",
            }
            most = {words: trials[name].max() for name, words in kinds.items()}
            return f" (up to {', '.join(f'{n:,} {words}' for words, n in most.items() if n)})"
    return ""


def precisions(ranking: Ranking, systems: pd.DataFrame) -> list[str]:
    """All that each system's trials ran in."""
    used = ranking.trials["precision_used"].dropna().to_dict()
    return [", ".join(sorted({used[k] for k in ids if k in used})) for ids in systems["members"]]
