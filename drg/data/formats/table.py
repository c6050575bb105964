"""A table with a header."""

from collections.abc import Iterable
from pathlib import Path

from drg.data import names
from drg.data.formats.base import Contents, Format
from drg.data.parsing import read_table
from drg.data.rows import Row, column_names, image_files, table_rows, with_slices
from drg.data.settings import AUTOMATIC_SPLIT
from drg.data.tables import NONE, TableFile

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class TableFormat(Format, name="table"):
    source: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    image: tuple[str, ...] = ()
    id: str | None = None
    group: str | None = None
    split_column: str | None = None
    slices: tuple[str, ...] = ()
    encoding: str = "utf-8"
    delimiter: str | None = None
    sheet: str | None = None

    @property
    def has_images(self) -> bool:
        return bool(self.images or self.image)

    def unused(self) -> dict[str, str]:
        if self.train:
            return super().unused() | {"split_column": "the files are split already"}
        fixed = AUTOMATIC_SPLIT if self.split_column else ()
        return super().unused() | dict.fromkeys(fixed, "data.split_column gives the split")

    def contents(self, path: Path) -> Contents:
        table = read_table(path, self.file_options)
        # Beside images, a column of findings is the target, so a source is read only by name.
        has_source = self.source or not self.has_images
        source = table.choose(names.SOURCE, self.source) if has_source else []
        role = names.IMAGE_TARGET if self.has_images else names.TARGET
        target = table.choose(role, self.target)
        views = table.choose(names.IMAGE, self.image) if self.has_images else []
        if {*source, *views} & {*target}:
            key = "source" if {*source} & {*target} else "column of images"
            raise self.error("target", f"is also the {key}; name another column")
        ids = table.choose_id(self._named(table, "id", self.id), names.OWN_IDS)
        group = table.choose_group(self._named(table, "group", self.group))
        if views and group is None and not (self.group or self.train or self.split_column):
            group = _repeated_study(table)
        folder, optional = self.image_folder or path.parent, self.missing_images == "skip"
        images = image_files(table, views, folder, optional=optional) if views else None
        rows = table_rows(table, ids=ids, source=source, target=target, group=group, images=images)
        slices = [name for name in self.slices if self._named(table, "slices", name)]
        rows = with_slices(rows, table, slices)
        if ids is None and (self.train or self.external or self.inherited is not None):
            rows = _with_keys(rows, table, {*source, *target, group})
        columns = column_names(
            table, source=source, image=views, target=target, id=ids, group=group
        )
        if self.split_column:
            return Contents(_with_splits(rows, table, self.split_column), columns)
        if not self.train and "split" in map(names.plain, table.names):
            note = "The column split is not used; `split_column: split` keeps the file's own split."
            return Contents(rows, columns, [note])
        return Contents(rows, columns)

    def _named(self, table: TableFile, key: str, name: str | None) -> str | None:
        """Another site's table need not have a column that only the grid's own section names."""
        optional = name and key in (self.inherited or ()) and name.lower() != NONE
        return None if optional and table.find(name or "") is None else name


def _repeated_study(table: TableFile) -> int | None:
    """With a row for each view, a study's views share a report and so must share a split."""
    found = (i for i in map(table.find, names.STUDIES) if i is not None)
    return next((i for i in found if all(table.values(i)) and not table.is_unique(i)), None)


def _with_splits(rows: list[Row], table: TableFile, name: str) -> Iterable[Row]:
    for row, cell in zip(rows, table.values(table.require("split_column", name)), strict=True):
        if cell.lower() not in _SPLITS:
            raise table.error(row.place, f"must have train, val or test under {name}")
        yield row._replace(split=_SPLITS[cell.lower()])


def _with_keys(rows: list[Row], table: TableFile, taken: set[int | None]) -> list[Row]:
    """Any column of ids shows that a row is in two files, though `data.id` does not name it."""
    others = (
        i for i, name in enumerate(table.names) if i not in taken and not names.is_index(name)
    )
    found = (i for i in others if not table.is_prose(i) and table.is_unique(i))
    column = table.choose_id(None)
    if column is None and (column := next(found, None)) is None:
        return rows
    return [row._replace(key=key) for row, key in zip(rows, table.values(column), strict=True)]
