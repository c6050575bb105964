"""A system's outputs beside their references, from two files or from one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from drg.data import names, rows
from drg.data.inputs import open_texts, origin, trimmed
from drg.data.joining import find_key
from drg.data.parsing import FileOptions
from drg.data.rows import Row
from drg.data.samples import Sample
from drg.data.tables import TableFile
from drg.errors import InputError, SettingError


@dataclass(frozen=True)
class PairedTexts:
    outputs: list[str]
    samples: tuple[Sample, ...]
    summary: str  # what was read, for the user


@rows.in_bulk()
def read_pairs(
    hypotheses: Path,
    references: Path,
    options: FileOptions,
    *,
    hypothesis_column: str | None = None,
    reference_column: str | None = None,
    id_column: str | None = None,
    group_column: str | None = None,
    split: str = "test",
) -> PairedTexts:
    """`split` picks from an annotation.json. That of an external set gives its test split."""
    if split == "train":
        raise InputError("the training split is not scored; give val, test or an external set")
    split = "val" if split == "val" else "test"
    left, output = open_texts(
        hypotheses, options, names.HYPOTHESIS, split, hypothesis_column, id_column
    )
    right, report = open_texts(
        references, options, names.REFERENCE, split, reference_column, id_column, group_column
    )
    options.refuse_unused({left.kind, right.kind})
    one_file = hypotheses.samefile(references)
    if one_file and output == report:
        raise _against_itself(left, output)
    if hypothesis_column is None:
        _refuse_rivals(left, output)
    key = None if one_file else find_key(left, right, output, id_column)
    group = right.choose_group(group_column)
    ids = key.right if key else right.choose_id(id_column)
    targets = trimmed(rows.table_rows(right, ids=ids, target=[report], group=group), references)
    outputs = rows.table_rows(left, ids=key.left if key else None, target=[output])
    outputs = trimmed(outputs, hypotheses, keep=len(targets))  # the last outputs may be empty
    for found, path in ((outputs, hypotheses), (targets, references)):
        rows.check(rows.numbered(found), path)
    if key:
        outputs = _joined(outputs, hypotheses, targets, references)
        pairing = " = ".join(dict.fromkeys([left.names[key.left], right.names[key.right]]))
        # No report may stand as an id, which messages show.
        if key.right == report or right.is_prose(key.right):
            targets = [row._replace(id=None) for row in targets]
    elif len(outputs) != len(targets):
        raise InputError(
            f"{hypotheses} has {len(outputs)} texts and {references} has {len(targets)}; "
            "give one of each for every sample (a blank line is an empty text), or tables with ids"
        )
    if blank := next((row for row in targets if not row.target), None):
        raise right.error(blank.place, "has no reference; remove it from both files")
    summary = (
        f"Read {len(targets):,} outputs from {origin(left, [output])} of {hypotheses}, and "
        f"references from {origin(right, [report])} of {references}, "
        + (f"joined on {pairing}." if key else "paired in order.")
        + ("" if group is None else f" Patients are in {right.names[group]}.")
    )
    samples = rows.to_samples(rows.numbered(targets))
    return PairedTexts([row.target for row in outputs], samples, summary)


def _against_itself(table: TableFile, column: int) -> InputError:
    if table.kind == "lines":
        return InputError(f"{table.path} would be scored against itself; name two files")
    return SettingError(
        "data.hypothesis",
        f"must name another column than the references', or {table.names[column]} of "
        f"{table.path} would be scored against itself; {table.choices()}",
    )


def _refuse_rivals(table: TableFile, column: int) -> None:
    """A column that is just called `report` may as well hold the true reports."""
    if not names.among(table.names[column], names.HYPOTHESIS.general):
        return
    known = (*names.SOURCE.usual, *names.IMAGE.usual, "reference", "target", "ground_truth")
    for i, name in enumerate(table.names):
        if i != column and not names.among(name, known) and table.is_prose(i):
            raise table.must_name("hypothesis", f"has texts in {table.names[column]} and in others")


def _joined(
    outputs: Sequence[Row], hypotheses: Path, targets: Sequence[Row], references: Path
) -> list[Row]:
    for found, path, others, other in (
        (targets, references, outputs, hypotheses),
        (outputs, hypotheses, targets, references),
    ):
        ids = {row.id for row in others}
        if lone := [row for row in found if row.id not in ids]:
            raise InputError(
                f"{other} lacks {len(lone)} of the ids in {path}, first that of "
                f"{lone[0].place}; both files need the same ids, leading zeros included"
            )
    by_id = {row.id: row for row in outputs}
    return [by_id[row.id] for row in targets]
