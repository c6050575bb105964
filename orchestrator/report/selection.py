"""Which systems a table or figure shows, and their names. No choice looks at the test scores."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

import pandas as pd

from drg.registry import Value
from orchestrator.results import formatting
from orchestrator.results.ranking import Ranking
from orchestrator.settings import Settings, spell

_WORDS = {
    "repeated_trigrams": "repeated trigrams",
    "distinct": "distinct outputs",
    "commonest_share": "commonest output's share",
    "empty": "empty outputs",
    "length_ratio": "length over references'",
}


def title(name: str) -> str:
    """A page has room for words where a terminal has not."""
    return _WORDS.get(name) or formatting.title(name)


def trained(ranking: Ranking) -> pd.DataFrame:
    """The trained systems, validation's choice first."""
    return ranking.by_validation(ranking.systems[ranking.systems["kind"] == "model"])


def first_of_each(systems: pd.DataFrame, *names: str) -> pd.DataFrame:
    """One system for each value of these settings."""
    return systems[~systems["settings"].map(lambda each: tuple(map(each.get, names))).duplicated()]


def how_chosen(ranking: Ranking) -> str:
    if ranking.systems["best"].any():
        return f"the best on validation {formatting.title(ranking.metric)}"
    return "the one with the lowest trial id, as there are no validation scores"


def leading(ranking: Ranking, count: int) -> pd.DataFrame:
    """The first rows, and wherever they rank, the baselines and the best on validation."""
    systems = ranking.systems
    early = systems.index.isin(systems.index[:count])
    return systems[early | systems["best"] | (systems["kind"] == "baseline")]


def setting(systems: pd.DataFrame, name: str) -> pd.Series:
    return systems["settings"].map(lambda each: each.get(name))


def system_names(systems: pd.DataFrame, varied: Sequence[str]) -> pd.Series:
    """The decoder and settings that tell each system from the others."""
    decoders = setting(systems, "decoder")
    one_decoder = decoders[systems["kind"] == "model"].nunique() == 1

    def name(kind: str, decoder: str, settings: Settings) -> str:
        rest = spell_settings(settings, (key for key in varied if key != "decoder"))
        if kind == "baseline":
            return f"{decoder} baseline"
        return rest if rest and one_decoder else ", ".join(filter(None, [decoder, rest]))

    names = map(name, systems["kind"], decoders, systems["settings"], strict=True)
    return pd.Series(names, systems.index, str)


def spell_settings(settings: Settings, keys: Iterable[str]) -> str:
    known = (key for key in keys if settings.get(key) is not None)
    return ", ".join(f"{formatting.title(key)}={spell_value(settings[key])}" for key in known)


def spell_value(value: Value) -> str:
    """A model's folder goes by its last two parts, as on a hub: the rest is the author's disk."""
    text = spell(value)
    return "/".join(PurePath(text).parts[-2:]) if PurePath(text).is_absolute() else text
