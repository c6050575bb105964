"""A blinded reading of two systems: the sheet that goes out, and what its answers say."""

from pathlib import Path

CASE, PREFERRED = "case", "preferred"
REPORTS = ("report 1", "report 2")


def key_of(sheet: Path) -> Path:
    return sheet.with_name(f"{sheet.stem}-key.csv")
