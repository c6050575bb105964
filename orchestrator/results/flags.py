"""What stands beside a score: how it compares with the best, and signs that it misleads."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from drg.metrics import Health
from drg.metrics.findings import abnormalities
from drg.metrics.ngrams import Floats

HEALTH = [spec.name for spec in fields(Health)]
COUNTS = [spec.name for spec in fields(Health) if spec.type is int]

_COLLAPSED = 0.1  # of the references' variety
_RUNAWAY = 1.5  # times the references' length
_LOOPING = 0.2  # of an output's trigrams; real reports repeat under 3% of theirs
_ALMOST_NONE = 10  # abnormalities in the references, for each that the outputs name


class Mark(NamedTuple):
    sign: str  # on a terminal
    printed: str
    meaning: str


MARKS = {
    "best": Mark("*", "*", "best on validation"),
    "tied": Mark("=", "†", "not significantly different from it (paired, Holm-corrected, 5%)"),
    "better": Mark(">", "‡", "significantly better than it here, but not chosen on validation"),
}


class Flag(NamedTuple):
    letter: str
    meaning: str


FLAGS = {
    "collapsed": Flag("C", "collapsed to few distinct outputs"),
    "runaway": Flag("R", "runaway length"),
    "looping": Flag("L", "looping: over a fifth of its trigrams are repeats"),
    "no_abnormality": Flag("N", "names almost no abnormality"),
    "no_better_than_baseline": Flag("B", "does not beat a baseline"),
    "ignores_input": Flag("I", "not significantly better than with its images shuffled"),
    "mixed_weights": Flag("W", "its model was rebuilt, and its trials used different weights"),
    "mixed_precision": Flag("P", "not all in the same precision"),
    "truncated": Flag("T", "texts were cut to fit the model"),
}


def health_flags(figures: Mapping[str, Any]) -> dict[str, Any]:
    """Whether each is raised, from one system's figures or from a frame of many."""
    distinct, wanted = figures["distinct"], figures["reference_distinct"]
    return {
        "collapsed": ((distinct == 1) & (wanted > 1)) | (distinct <= _COLLAPSED * wanted),
        "runaway": figures["length_ratio"] > _RUNAWAY,
        "looping": figures["repeated_trigrams"] > _LOOPING,
    }


def names_too_little(outcomes: Floats) -> bool:
    """From the statistics of `findings`. A few references may have too little to name."""
    named, there = abnormalities(outcomes)
    return there >= _ALMOST_NONE * max(1, named)


def raised_flags(figures: Mapping[str, float | None]) -> list[str]:
    """Those of one system. Outputs that are all empty have no share of repeats."""
    known = {name: math.nan if value is None else value for name, value in figures.items()}
    return [name for name, is_raised in health_flags(known).items() if is_raised]
