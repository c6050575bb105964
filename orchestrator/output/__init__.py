"""Printing rows in every format, such that users' text stays text."""

from orchestrator.output.escaping import for_terminal
from orchestrator.output.tables import (
    DATA_STYLES,
    LOG,
    STYLES,
    Cell,
    note,
    print_caption,
    print_passages,
    print_records,
    print_rows,
)

__all__ = [
    "DATA_STYLES",
    "LOG",
    "STYLES",
    "Cell",
    "for_terminal",
    "note",
    "print_caption",
    "print_passages",
    "print_records",
    "print_rows",
]
