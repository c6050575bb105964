"""The functions that run models or add to a store. Each imports what only it needs."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from drg.data import FileOptions, TableFile, read_pairs, read_reports, read_table
from drg.errors import DrgError, InputError
from drg.registry import load_plugins
from drgctl.arguments import Names, PathLike, address, listed, names, opened
from drgctl.reading import leaderboard
from orchestrator.output import note

type Plugins = Iterable[str | Path]


def sweep(
    grid: PathLike | Mapping[str, Any] = "grid.yaml",
    *,
    plugins: Plugins = (),
    db: PathLike | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Run what the store lacks of a grid, which is a file or a mapping, and give its leaderboard.

    `options` are storage, address, gpus, gpus_per_trial, cpus_per_trial and dashboard.
    """
    from orchestrator.sweep.run import run_grid

    load_plugins(plugins)
    outcome = run_grid(grid, db=address(db), **options)
    if outcome.unfinished:
        raise DrgError(
            f"{outcome.unfinished:,} of the sweep's trials did not finish. drgctl.status() shows "
            "why, drgctl.leaderboard() has the others, and running the sweep again retries them."
        )
    return leaderboard(outcome.name, db=db)


def score(
    hypotheses: PathLike,
    references: PathLike,
    *,
    preset: str | None = None,
    metrics: Names = (),
    meteor: bool = True,
    cut_references: bool = False,
    train: PathLike | None = None,
    name: str | None = None,
    sweep: str | None = None,
    split: str = "test",
    replace: bool = False,
    plugins: Plugins = (),
    db: PathLike | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Score a file of any system's outputs. With `name`, they also join a sweep's leaderboard.

    `reading` takes encoding, delimiter and sheet, and the columns, such as id_column.
    """
    from orchestrator.results.external import score_outputs, store_outputs

    if name is None and (sweep or replace):
        raise InputError("sweep and replace say where a row is stored; add name")
    load_plugins(plugins)
    options = _file_options(reading)
    pairs = read_pairs(Path(hypotheses), Path(references), options, split=split, **reading)
    note(pairs.summary)
    given = {"preset": preset, "cut_references": cut_references, "metrics": names(metrics)}
    scoring = {key: value for key, value in given.items() if value} | {"meteor": meteor}
    column = reading.get("reference_column")
    reports = read_reports(Path(train), options, "train", column)[0] if train else None
    if name is None:
        return pd.DataFrame([score_outputs(pairs, scoring, reports)])
    with opened(db, create=True) as store:
        row = store_outputs(
            store, pairs, scoring, reports, name=name, sweep=sweep, split=split, replace=replace
        )
    return pd.DataFrame([row])


def rescore(
    sweep: str | None = None,
    *,
    metrics: Names = (),
    preset: str | None = None,
    meteor: bool = True,
    cut_references: bool = False,
    train: PathLike | None = None,
    plugins: Plugins = (),
    db: PathLike | None = None,
) -> None:
    """Add the scores that stored outputs lack, in one sweep or else in all."""
    from orchestrator.sweep import rescoring

    load_plugins(plugins)
    with opened(db) as store:
        rescoring.rescore(
            store,
            sweep,
            names(metrics),
            preset=preset,
            cut_references=cut_references,
            train=Path(train) if train else None,
            meteor=meteor,
        )


def import_scores(
    scores: pd.DataFrame | PathLike,
    *,
    columns: Names = (),
    lower_is_better: Names = (),
    db: PathLike | None = None,
    **options: Any,
) -> None:
    """Store another tool's per-sample scores: a file, or a frame from `samples` with more columns.

    `options` are trial, sweep, split and id_column, and a file's encoding, delimiter and sheet.
    """
    from orchestrator.results import importing

    reading = _file_options(options)
    if isinstance(scores, pd.DataFrame):
        cells = [list(map(str, scores.columns)), *scores.map(str).to_numpy().tolist()]
        table = TableFile(Path("the frame"), "json", list(enumerate(cells)), "row")
    else:
        table = read_table(Path(scores), reading)
    reading.refuse_unused({table.kind})
    chosen: dict[str, Any] = {
        "columns": listed(columns),
        "lower_is_better": listed(lower_is_better),
    }
    with opened(db) as store:
        note(importing.import_scores(store, table, **chosen, **options))


def generate(
    trial: str,
    inputs: PathLike,
    *,
    source_column: Names = (),
    image_column: Names = (),
    id_column: str | None = None,
    images: PathLike | None = None,
    sweep: str | None = None,
    plugins: Plugins = (),
    db: PathLike | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Write reports for a file of new inputs. `reading` takes encoding, delimiter and sheet."""
    from orchestrator.results import generating
    from orchestrator.results.trained import find_trained

    load_plugins(plugins)
    with opened(db) as store:
        model = find_trained(store, trial, sweep)
    rows = generating.generate(
        model,
        Path(inputs),
        FileOptions(**reading),
        source_column=listed(source_column),
        image_column=listed(image_column),
        id_column=id_column,
        images=Path(images) if images else None,
    )
    return pd.DataFrame(rows, columns=["sample_id", "hypothesis"])


def export(
    trial: str,
    folder: PathLike,
    *,
    merge: bool = False,
    sweep: str | None = None,
    plugins: Plugins = (),
    db: PathLike | None = None,
) -> Path:
    """Copy a trial's model and decoder settings into a new folder, for `drg.load`."""
    from orchestrator.results.trained import find_trained

    load_plugins(plugins)
    with opened(db) as store:
        find_trained(store, trial, sweep).export(Path(folder), merge=merge)
    return Path(folder)


def _file_options(given: dict[str, Any]) -> FileOptions:
    keys = given.keys() & {"encoding", "delimiter", "sheet"}
    return FileOptions(**{key: given.pop(key) for key in keys})
