"""The Kaggle edition of the Indiana University collection: reports and projections as CSV."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from drg.data.formats.base import SectionFormat, frontal_first
from drg.data.formats.openi import SECTIONS
from drg.data.parsing import read_table
from drg.data.rows import Row, image_files


class IuXray(SectionFormat, name="iu-xray"):
    sections = SECTIONS
    metrics = ("findings",)

    encoding: str = "utf-8"

    def read(self, path: Path) -> Iterator[Row]:
        path = path / "indiana_reports.csv" if path.is_dir() else path
        table = read_table(path, self.file_options)
        names = ("uid", *self.chosen["source"], *self.chosen["target"])
        columns = {name: table.require("path", name) for name in names}
        views = self._views(path.with_name("indiana_projections.csv"))
        for place, cells in zip(table.places, table.rows, strict=True):
            texts = {name: cells[column] for name, column in columns.items()}
            images = frontal_first(views[texts["uid"]])
            yield self.filled(Row(texts["uid"], images=images, place=place), texts)

    def _views(self, path: Path) -> defaultdict[str, list[tuple[bool, Path]]]:
        views: defaultdict[str, list[tuple[bool, Path]]] = defaultdict(list)
        if self.image_folder:
            table = read_table(path, self.file_options)
            uid, file, side = (table.require("path", n) for n in ("uid", "filename", "projection"))
            files = image_files(table, [file], self.image_folder)
            for cells, paths in zip(table.rows, files, strict=True):
                views[cells[uid]] += [(cells[side].lower() == "frontal", one) for one in paths]
        return views
