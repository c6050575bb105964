"""MIMIC-CXR's reports, with the split and the images of MIMIC-CXR-JPG. A sample is a study."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from drg.data.files import read_text
from drg.data.formats import mimic_sections
from drg.data.formats.base import SectionFormat, frontal_first
from drg.data.parsing import read_table
from drg.data.rows import Row
from drg.data.samples import SPLITS
from drg.data.settings import AUTOMATIC_SPLIT
from drg.errors import InputError

_SPLITS = {"train": "train", "validate": "val", "test": "test"}


class Mimic(SectionFormat, name="mimic"):
    without = (*SPLITS, *AUTOMATIC_SPLIT)
    sections = mimic_sections.SECTIONS
    metrics = ("findings",)

    def read(self, path: Path) -> Iterator[Row]:
        folder, frontal = self.image_folder, set()
        if folder:
            positions = self._columns(path, "metadata", "dicom_id", "ViewPosition")
            frontal = {image for image, position in positions if position in ("PA", "AP")}
        studies = defaultdict(list)
        names = "dicom_id", "subject_id", "study_id", "split"
        for image, *key in self._columns(path, "split", *names):
            studies[tuple(key)].append(image)
        for (patient, study, split), images in studies.items():
            if split not in _SPLITS:
                raise InputError(f"the split of study {study} must be train, validate or test")
            place = Path("files", f"p{patient[:2]}", f"p{patient}", f"s{study}")
            texts = mimic_sections.sections(read_text(path / place.with_suffix(".txt")))
            views = [(i in frontal, folder / place / f"{i}.jpg") for i in images] if folder else []
            row = Row(
                study, "", "", patient, frontal_first(views), _SPLITS[split], f"study {study}"
            )
            yield self.filled(row, texts)

    def _columns(self, root: Path, kind: str, *names: str) -> Iterator[tuple[str, ...]]:
        folders = filter(None, (root, self.image_folder))
        pattern = f"mimic-cxr-2.0.0-{kind}.csv*"
        path = next((path for folder in folders for path in sorted(folder.glob(pattern))), None)
        if path is None:
            raise InputError(f"{root} lacks {pattern[:-1]}.gz; copy it from MIMIC-CXR-JPG")
        table = read_table(path, self.file_options)
        return zip(*(table.values(table.require("path", name)) for name in names), strict=True)
