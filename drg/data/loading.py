"""From a grid's `data` section to a data set: read, checked and split."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from drg.data import rows as checking
from drg.data.dataset import Dataset
from drg.data.external import blaming, external_settings
from drg.data.formats.base import Contents, Format
from drg.data.inputs import read_inputs
from drg.data.names import STUDIES, among
from drg.data.parsing import kind_of
from drg.data.rows import Row
from drg.data.samples import SPLITS, Sample
from drg.data.settings import DataSettings
from drg.data.slices import slices_of
from drg.data.splitting import (
    input_of,
    normalised,
    refuse_shared_patients,
    refuse_shared_rows,
    split,
)
from drg.data.tables import NONE
from drg.errors import InputError


@checking.in_bulk()
def load(settings: DataSettings, folder: Path = Path()) -> Dataset:
    """Relative paths start at `folder`."""
    assert isinstance(settings, Format), "DataSettings.build gives a format"
    given, (settings, paths) = settings, _locate(settings, folder)
    left_out: Counter[str] = Counter()
    keys = [key for key in SPLITS if key in paths] or ["path"]
    # Slices are of what is scored, so a training file need not have their columns.
    unsliced = settings.take(vars(settings) | {"slices": ()})
    files = {
        key: _read(
            unsliced if key == "train" else settings, paths.get(key, folder.resolve()), left_out
        )
        for key in keys
    }
    read = [row for file in files.values() for row in file.rows] if settings.external else []
    grouping = _settle_groups(settings, files)
    splits = _splits(settings, {key: list(file.rows) for key, file in files.items()}, left_out)
    refuse_shared_patients(splits, f", or set data.group to {NONE}" if grouping else "")
    limited = {name: splits[name][: (settings.limit or {}).get(name)] for name in SPLITS}
    samples = {name: checking.to_samples(limited[name]) for name in SPLITS}
    refuse_shared_rows(limited, samples)
    first = files[keys[0]]
    columns = {"format": settings.name, **first.columns}
    notes = [*grouping, *first.notes]
    slices = slices_of({name: limited[name] for name in ("val", "test")})
    external = {}
    # Groups of one were dropped, but another file may still have those patients.
    patients = {row._replace(group=None): row for row in read}
    fitted = {name: [patients.get(row, row) for row in limited[name]] for name in ("train", "val")}
    for name, section in (settings.external or {}).items():
        with blaming(name):
            rows, lines = _external(external_settings(given, section), folder, name)
            external[name] = checking.to_samples(rows)
            _check_external(name, fitted | {name: rows}, samples | external)
            slices |= slices_of({name: rows})
        notes += lines
    unlabelled: tuple[Sample, ...] = ()
    if path := paths.get("unlabelled"):
        scored = [row.source for name in ("val", "test") for row in splits[name]]
        scored += [sample.source for part in external.values() for sample in part]
        unlabelled = _unlabelled(path, settings, columns, scored, left_out)
    train, val, test = samples.values()
    return Dataset(train, val, test, dict(left_out), unlabelled, columns, notes, external, slices)


def _external(settings: Format, folder: Path, name: str) -> tuple[list[Row], list[str]]:
    """All its rows, or its test split if it has a fixed one; and what to tell the user."""
    settings, paths = _locate(settings, folder)
    left_out: Counter[str] = Counter()
    contents = _read(settings, paths.get("path", folder.resolve()), left_out)
    if (limit := settings.limit or {}).keys() - {"test"}:
        raise settings.error("limit", "takes only test here, as in {test: 200}")
    rows = [row for row in contents.rows if row.split in (None, "test")][: limit.get("test")]
    counts = "".join(f" Left out {n:,}: {reason}." for reason, n in left_out.items())
    if not rows:
        raise settings.error("path", f"gives no test samples; check the columns.{counts}")
    read = [f"{key} from {' + '.join(names)}" for key, names in contents.columns.items()]
    read += [f"the slice {column}" for column, _ in rows[0].slices]
    return rows, [f"{name}: read {', '.join(read) or settings.name}.{counts}", *contents.notes]


def _check_external(
    name: str, rows: Mapping[str, Sequence[Row]], samples: Mapping[str, Sequence[Sample]]
) -> None:
    """Against the splits that a model is fitted and chosen on."""
    for split_name in ("train", "val"):
        pair = {key: rows[key] for key in (split_name, name)}
        refuse_shared_patients(pair, ", or prefix the ids if each site numbers its own")
        refuse_shared_rows(pair, samples)
    own, train = samples[name], samples["train"]
    if any(s.source for s in train) and not any(s.source for s in own):
        raise Format.error("source", "is missing; models were trained to read that text")
    # As when another site's file names are looked up in the training data's folder.
    known = {input_of(s) for s in (*train, *samples["val"]) if s.images}
    if 2 * (shared := sum(input_of(s) in known for s in own)) > len(own):
        problem = f"gives {shared:,} of {len(own):,} studies the images of train or val rows"
        raise Format.error("images", f"{problem}; name this set's own folder")


def _locate(settings: Format, folder: Path) -> tuple[Format, dict[str, Path]]:
    """The settings with their folder of images resolved, and their files by key."""
    paths = {}
    for key in ("path", *SPLITS, "unlabelled", "images"):
        if (name := getattr(settings, key)) is not None:
            paths[key] = path = (folder / Path(name).expanduser()).resolve()
            if not (path.exists() if key in ("unlabelled", "images") else settings.exists(path)):
                raise settings.error(key, f"names nothing: looked for {path}")
    if settings.is_built_in() and (files := [p for key, p in paths.items() if key != "images"]):
        settings.file_options.refuse_unused({kind_of(path) or "delimited" for path in files})
    if "images" in paths:
        settings = replace(settings, images=str(paths.pop("images")))
    return settings, paths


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
    scored: Sequence[str],
    left_out: Counter[str],
) -> tuple[Sample, ...]:
    """The file's sources, without those that a model will be scored on."""
    options = replace(settings.file_options, sheet=None)  # which is that of the labelled data
    samples = read_inputs(path, options, id_column=NONE, grid=columns).samples
    held_out = set(map(normalised, scored))
    kept = tuple(sample for sample in samples if normalised(sample.source) not in held_out)
    if len(kept) < len(samples):
        left_out["unlabelled, but a validation or test source"] = len(samples) - len(kept)
    return kept
