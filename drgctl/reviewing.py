"""The two halves of `drgctl review`."""

from pathlib import Path
from typing import Any

import pandas as pd

from drg.data import FileOptions
from drgctl.arguments import PathLike, opened
from orchestrator.results.trials import Query
from orchestrator.review.drawing import write_review


def review(
    a: str,
    b: str,
    *,
    out: PathLike = "review.xlsx",
    key: PathLike | None = None,
    cases: int = 50,
    seed: int | None = None,
    sweep: str | None = None,
    split: str = "test",
    db: PathLike | None = None,
) -> Path:
    """Write a blinded sheet of two systems' reports, and its key."""
    query, apart = Query(sweep=sweep, split=split), Path(key) if key else None
    with opened(db) as store:
        write_review(store, (a, b), query, out=Path(out), key=apart, cases=cases, seed=seed)
    return Path(out)


def read_review(filled: PathLike, *, key: PathLike | None = None, **options: Any) -> pd.DataFrame:
    """A filled sheet's preference rates. `options` are encoding, delimiter and sheet."""
    from orchestrator.review import reading  # SciPy's statistics are slow to import

    return reading.read_review(
        Path(filled), Path(key) if key else None, FileOptions(**options)
    ).rates
