"""drgctl for notebooks: its commands as functions, and their results as DataFrames.

A frame has the columns of its command's `--format json`, and the keywords are its options.
"""

from drg import __version__
from drgctl.queueing import cancel, logs, serve, submit, wait
from drgctl.reading import (
    compare,
    findings,
    leaderboard,
    report,
    samples,
    search,
    sql,
    status,
    sweeps,
    table,
)
from drgctl.reviewing import read_review, review
from drgctl.running import export, generate, import_scores, rescore, score, sweep

__all__ = [
    "__version__",
    "cancel",
    "compare",
    "export",
    "findings",
    "generate",
    "import_scores",
    "leaderboard",
    "logs",
    "read_review",
    "report",
    "rescore",
    "review",
    "samples",
    "score",
    "search",
    "serve",
    "sql",
    "status",
    "submit",
    "sweep",
    "sweeps",
    "table",
    "wait",
]
