"""From a filled sheet and its key to preference rates."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import pandas as pd
from scipy.stats import binomtest

from drg.data import FileOptions, TableFile, read_table
from drg.errors import InputError
from orchestrator.output import note
from orchestrator.review import CASE, PREFERRED, REPORTS, key_of

# A and B are no answers: they would pass for the systems.
_ANSWERS = {
    REPORTS[0]: r"(report|r|no)? ?1( 0+)?|one|first|1st|left",
    REPORTS[1]: r"(report|r|no)? ?2( 0+)?|two|second|2nd|right",
    "tie": r"tied?|equal|equivalent|same|draw|both|neither|no (preference|difference)|=",
}
_SKIPPED = ("", "n a", "na", "skip", "skipped")


class Preferences(NamedTuple):
    rates: pd.DataFrame
    a: str
    b: str


def read_review(path: Path, key: Path | None, options: FileOptions) -> Preferences:
    key = key or key_of(path)
    if not key.is_file():
        raise InputError(f"there is no key at {key}; give --key the file that came with the sheet")
    table = _with_header(read_table(key, FileOptions()), "A", "B", *REPORTS)
    sides = {row[CASE]: row for row in _records(table, "A", "B", *REPORTS)}
    sheet = read_table(path, options)
    options.refuse_unused({sheet.kind})
    answers = _answers(_with_header(sheet, PREFERRED), set(sides), key)
    if not answers:
        raise InputError(f"{path} has no answers under {PREFERRED}; save the filled sheet first")
    if skipped := len(sides) - len(answers):
        note(f"{skipped:,} of the {len(sides):,} cases have no answer, and are left out.")
    counts = Counter(sides[case].get(answer, answer) for case, answer in answers.items())
    rates = [_rate(name, counts[name], len(answers)) for name in ("A", "B", "tie")]
    if decided := counts["A"] + counts["B"]:
        p = binomtest(counts["A"], decided).pvalue
        rates.append(_rate("A, without ties", counts["A"], decided) | {"p": p})
    first = next(iter(sides.values()))
    return Preferences(pd.DataFrame(rates, columns=[*rates[0], "p"]), first["A"], first["B"])


def _with_header(table: TableFile, *names: str) -> TableFile:
    """A reader may have put a title, or their name, above it."""
    for start in range(min(len(table.numbered), 20)):
        below = replace(table, numbered=table.numbered[start:])
        if None not in map(below.find, (CASE, *names)):
            return below
    raise InputError(
        f"{table.path} has no header with the columns {', '.join([CASE, *names])}; "
        "restore their names, and delete any title above them"
    )


def _records(table: TableFile, *names: str) -> list[dict[str, str]]:
    columns = {name: table.require(name, name) for name in (CASE, *names)}
    return [{name: cells[i] for name, i in columns.items()} for cells in table.rows]


def _answers(sheet: TableFile, cases: set[str], key: Path) -> dict[str, str]:
    answers: dict[str, str] = {}
    places: dict[str, str] = {}
    for place, row in zip(sheet.places, _records(sheet, PREFERRED), strict=True):
        case = row[CASE].upper()
        words = " ".join(re.findall(r"[^\s.,#()/–-]+", normalize("NFKC", row[PREFERRED]).lower()))
        answer = next((name for name, way in _ANSWERS.items() if re.fullmatch(way, words)), None)
        if case not in cases:
            if re.fullmatch(r"\w+-\d+", case):
                raise sheet.error(place, f"has a case that {key} lacks; give --key its own key")
            if answer and not case:
                raise sheet.error(place, f"has an answer, but nothing under {CASE}; restore it")
            continue  # a remark, or a total
        if places.setdefault(case, place) != place:
            raise sheet.error(place, f"repeats the case of {places[case]}; keep one")
        if answer:
            answers[case] = answer
        elif words not in _SKIPPED:
            raise sheet.error(place, f"must have 1, 2, tie or nothing under {PREFERRED}")
    return answers


def _rate(name: str, count: int, cases: int) -> dict[str, object]:
    low, high = binomtest(count, cases).proportion_ci(method="wilson")
    rate = {"rate": count / cases, "low": low, "high": high}
    return {"preferred": name, "count": count, "cases": cases, **rate}
