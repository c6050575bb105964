"""From a grid's `data` section to a data set: read, checked and split."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from drg.data import rows as checking
from drg.data.dataset import Dataset
from drg.data.formats.base import Contents, Format
from drg.data.inputs import read_inputs
from drg.data.names import STUDIES, among
from drg.data.parsing import kind_of
from drg.data.rows import Row
from drg.data.samples import SPLITS, Sample
from drg.data.settings import DataSettings
from drg.data.splitting import normalised, refuse_shared_patients, refuse_shared_rows, split
from drg.data.tables import NONE
from drg.errors import InputError


@checking.in_bulk()
def load(settings: DataSettings, folder: Path = Path()) -> Dataset:
    """Relative paths start at `folder`."""
    assert isinstance(settings, Format), "DataSettings.build gives a format"
    paths = _locate(settings, folder)
    if "images" in paths:
        settings = replace(settings, images=str(paths.pop("images")))
    left_out: Counter[str] = Counter()
    keys = [key for key in SPLITS if key in paths] or ["path"]
    files = {key: _read(settings, paths.get(key, folder.resolve()), left_out) for key in keys}
    grouping = _settle_groups(settings, files)
    splits = _splits(settings, {key: list(file.rows) for key, file in files.items()}, left_out)
    refuse_shared_patients(splits, f", or set data.group to {NONE}" if grouping else "")
    limited = {name: splits[name][: (settings.limit or {}).get(name)] for name in SPLITS}
    samples = {name: checking.to_samples(limited[name]) for name in SPLITS}
    refuse_shared_rows(limited, samples)
    first = files[keys[0]]
    columns = {"format": settings.name, **first.columns}
    unlabelled: tuple[Sample, ...] = ()
    if path := paths.get("unlabelled"):
        scored = [*splits["val"], *splits["test"]]
        unlabelled = _unlabelled(path, settings, columns, scored, left_out)
    notes = [*grouping, *first.notes]
    train, val, test = samples.values()
    return Dataset(train, val, test, dict(left_out), unlabelled, columns, notes)


def _locate(settings: Format, folder: Path) -> dict[str, Path]:
    paths = {}
    for key in ("path", *SPLITS, "unlabelled", "images"):
        if (name := getattr(settings, key)) is not None:
            paths[key] = path = (folder / Path(name).expanduser()).resolve()
            if not (path.exists() if key in ("unlabelled", "images") else settings.exists(path)):
                raise settings.error(key, f"names nothing: looked for {path}")
    if settings.is_built_in() and (files := [p for key, p in paths.items() if key != "images"]):
        settings.file_options.refuse_unused({kind_of(path) or "delimited" for path in files})
    return paths


def _read(settings: Format, path: Path, left_out: Counter[str]) -> Contents:
    contents = settings.contents(path)
    rows = contents.rows if settings.is_built_in() else _typed(contents.rows, settings, path)
    kept = [row for row in checking.numbered(rows) if _is_usable(row, settings, left_out)]
    checking.check(kept, path)
    return contents._replace(rows=kept)


def _typed(rows: Iterable[Any], settings: Format, path: Path) -> Iterator[Row]:
    """A plugin's rows, which may have numbers as ids and names as images."""
    folder = settings.image_folder or path.parent
    for number, row in enumerate(rows, 1):
        where = f"row {number} of the format {settings.name}"
        if not (isinstance(row, Row) and type(row.source) is type(row.target) is str):
            raise InputError(f"{where} must be a drg.Row, with text as its source and target")
        if row.split not in (None, *SPLITS):
            raise InputError(f"{where} must have the split train, val or test, or none")
        files = [row.images] if isinstance(row.images, str | Path) else row.images
        yield Row(
            None if row.id is None else str(row.id),
            row.source.strip(),
            row.target.strip(),
            None if row.group is None else str(row.group),
            tuple(folder / file for file in files) if settings.has_images else (),
            row.split,
            row.place or f"row {number}",
        )


def _is_usable(row: Row, settings: Format, left_out: Counter[str]) -> bool:
    if not row.target:
        reason = "no target"
    elif not (row.images if settings.has_images else row.source):
        reason = "no image" if settings.has_images else "no source"
    elif settings.missing_images == "skip" and not all(map(checking.exists, row.images)):
        reason = "an image is missing"
    else:
        return True
    left_out[reason] += 1
    return False


def _settle_groups(settings: Format, files: dict[str, Contents]) -> list[str]:
    """Check a column of patients that was found by its name, and say what it does."""
    found = {
        key: file.columns["group"][0] for key, file in files.items() if "group" in file.columns
    }
    if not found or getattr(settings, "group", None):
        return []
    name = next(iter(found.values()))
    for key in files.keys() - found:
        problem = (
            f"is {name} by default, but the {key} file lacks it; add it, or set this to {NONE}"
        )
        raise settings.error("group", problem)
    patients = [row.group for file in files.values() for row in file.rows]
    if len(set(patients)) < len(patients):
        unit = "study" if among(name, STUDIES) else "patient"
        return [f"Each {unit} in {name} stays in one split; `group: {NONE}` turns that off."]
    # Groups of one would undo the rule that keeps equal sources together.
    for key, file in files.items():
        files[key] = file._replace(rows=[row._replace(group=None) for row in file.rows])
    return [f"Each patient in {name} has one row, and so is in one split."]


def _splits(
    settings: Format, files: dict[str, list[Row]], left_out: Counter[str]
) -> dict[str, list[Row]]:
    rows = files.get("path", [])
    if settings.train:
        splits = {name: files.get(name, []) for name in SPLITS}
    elif any(row.split for row in rows):
        splits = {name: [row for row in rows if row.split == name] for name in SPLITS}
        left_out.update("no split" for row in rows if not row.split)
    else:
        splits = split(rows, settings.shares, settings.seed)
    for name in SPLITS:
        if not splits[name] and (name != "val" or settings.val):
            counts = "".join(f"; {count} left out: {reason}" for reason, count in left_out.items())
            remedy = "add patients" if rows and rows[0].group else "add rows"
            problem = f"gives no {name} samples{counts}; check the columns, or {remedy}"
            raise settings.error(name if settings.train else "path", problem)
    return splits


def _unlabelled(
    path: Path,
    settings: Format,
    columns: dict[str, Any],
    scored: Sequence[Row],
    left_out: Counter[str],
) -> tuple[Sample, ...]:
    """The file's sources, without those that a model will be scored on."""
    options = replace(settings.file_options, sheet=None)  # which is that of the labelled data
    samples = read_inputs(path, options, id_column=NONE, grid=columns).samples
    held_out = {normalised(row.source) for row in scored}
    kept = tuple(sample for sample in samples if normalised(sample.source) not in held_out)
    if len(kept) < len(samples):
        left_out["unlabelled, but a validation or test source"] = len(samples) - len(kept)
    return kept
