"""R2Gen's annotation.json, which fixes the standard splits of IU X-Ray and MIMIC-CXR."""

from collections.abc import Iterator
from pathlib import Path

from drg.data.files import read_text
from drg.data.formats.base import Format
from drg.data.json_tables import parse, split_table
from drg.data.rows import Row, image_files, table_rows
from drg.data.samples import SPLITS
from drg.data.settings import AUTOMATIC_SPLIT
from drg.errors import InputError


class R2Gen(Format, name="r2gen"):
    without = (*SPLITS, *AUTOMATIC_SPLIT)

    group: str | None = None
    encoding: str = "utf-8"

    @property
    def reads_images(self) -> bool:
        return True

    def read(self, path: Path) -> Iterator[Row]:
        path = path / "annotation.json" if path.is_dir() else path
        folder = self.image_folder or path.parent / "images"
        content = parse(path, read_text(path, self.encoding))
        # Validation is optional, but a list under another name is likely to be it.
        if isinstance(content, dict) and not content.get("val"):
            others = (value for key, value in content.items() if key not in SPLITS)
            content |= {} if any(isinstance(value, list) for value in others) else {"val": []}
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
            for row, entry in zip(rows, content[split], strict=True):
                # As written, line ends included, since ids of work follow the text.
                text = entry.get(table.names[report]) or ""
                if not isinstance(text, str):
                    raise table.error(row.place, "must have a text as its report")
                yield row._replace(target=text.strip(), split=split)
