"""R2Gen's annotation.json, which fixes the standard splits of IU X-Ray and MIMIC-CXR."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from drg.data.files import read_text
from drg.data.formats.base import Contents, Format
from drg.data.formats.openi import ARCHIVE, SECTIONS, sections_by_report
from drg.data.json_tables import parse, split_table
from drg.data.rows import Row, image_files, named, table_rows, with_slices
from drg.data.samples import SPLITS
from drg.data.settings import AUTOMATIC_SPLIT
from drg.data.tables import TableFile
from drg.errors import InputError


class R2Gen(Format, name="r2gen"):
    without = (*SPLITS, *AUTOMATIC_SPLIT)
    metrics = ("findings",)

    source: tuple[str, ...] = ()
    group: str | None = None
    slices: tuple[str, ...] = ()
    encoding: str = "utf-8"

    @property
    def has_images(self) -> bool:
        return True

    def contents(self, path: Path) -> Contents:
        return Contents(self.read(path), {"source": self.source} if self.source else {})

    def read(self, path: Path) -> Iterator[Row]:
        path = path / "annotation.json" if path.is_dir() else path
        folder = self.image_folder or path.parent / "images"
        content = parse(path, read_text(path, self.encoding))
        # Validation is optional, but a list under another name is likely to be it.
        if isinstance(content, dict) and not content.get("val"):
            others = (value for key, value in content.items() if key not in SPLITS)
            content |= {} if any(isinstance(value, list) for value in others) else {"val": []}
        archive = cache(lambda: self._archive(path.with_name(ARCHIVE)))
        for split in SPLITS:
            table = split_table(path, content, split)
            if not table.rows:
                continue
            ids, report, files = (table.find(name) for name in ("id", "report", "image_path"))
            if ids is None or report is None or files is None:
                raise InputError(f"{path}, each {split} entry needs id, report and image_path")
            images = image_files(table, [files], folder, optional=self.missing_images == "skip")
            group = table.choose_group(self.group)
            rows = table_rows(table, ids=ids, group=group, images=images)
            rows = with_slices(rows, table, () if split == "train" else self.slices)
            fields = [self._field(name, table, ids, report, archive) for name in self.source]
            for row, entry, *texts in zip(rows, content[split], *fields, strict=True):
                # As written, line ends included, since ids of work follow the text.
                text = entry.get(table.names[report]) or ""
                if not isinstance(text, str):
                    raise table.error(row.place, "must have a text as its report")
                source, columns = " ".join(filter(None, texts)), named(self.source, texts)
                yield row._replace(source=source, target=text.strip(), split=split, columns=columns)

    def _field(
        self,
        name: str,
        table: TableFile,
        ids: int,
        report: int,
        archive: Callable[[], dict[str, dict[str, str]]],
    ) -> list[str]:
        """The entries' own key of that name, or else that section of each IU X-Ray report."""
        column, section = table.find(name), name.lower()
        if column == report or (column is None and section == "findings"):
            raise self.error("source", f"cannot be {name}, which is the target")
        if column is not None or section not in SECTIONS:
            return table.values(table.require("source", name))
        reports = [archive().get(key.partition("_")[0]) for key in table.values(ids)]
        if None in reports:
            place = table.places[reports.index(None)]
            raise table.error(place, f"lacks {name}, and its id is not in {ARCHIVE}")
        return [sections.get(section, "") for sections in filter(None, reports)]

    def _archive(self, path: Path) -> dict[str, dict[str, str]]:
        if not path.is_file():
            problem = f"is not in the entries; add it, or for IU X-Ray put Open-i's {ARCHIVE}"
            raise self.error("source", f"{problem} in {path.parent}")
        return sections_by_report(path)
