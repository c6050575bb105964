"""MIMIC-CXR's reports, with the split and the images of MIMIC-CXR-JPG. A sample is a study."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from drg.data.files import read_text
from drg.data.formats import Request, Row, frontal_first, joined
from drg.data.formats.mimic_sections import SECTIONS, sections
from drg.errors import InputError

_SPLITS = {"train": "train", "validate": "val", "test": "test"}


def read(request: Request) -> Iterator[Row]:
    source, target = request.sections(SECTIONS)
    frontal = set()
    if request.images is not None:
        positions = _columns(request, "metadata", "dicom_id", "ViewPosition")
        frontal = {image for image, position in positions if position in ("PA", "AP")}
    studies = defaultdict(list)
    for image, *key in _columns(request, "split", "dicom_id", "subject_id", "study_id", "split"):
        studies[tuple(key)].append(image)
    for (patient, study, split), images in studies.items():
        if split not in _SPLITS:
            raise InputError(f"the split of study {study} must be train, validate or test")
        place = Path("files", f"p{patient[:2]}", f"p{patient}", f"s{study}")
        texts = sections(read_text(request.path / place.with_suffix(".txt")))
        views = [
            (image in frontal, request.images / place / f"{image}.jpg")
            for image in images
            if request.images is not None
        ]
        pair = joined(texts, source), joined(texts, target)
        yield Row(f"study {study}", study, *pair, patient, frontal_first(views), _SPLITS[split])


def _columns(request: Request, kind: str, *names: str) -> list[tuple[str, ...]]:
    folders = [folder for folder in (request.path, request.images) if folder is not None]
    pattern = f"mimic-cxr-2.0.0-{kind}.csv*"
    path = next((path for folder in folders for path in sorted(folder.glob(pattern))), None)
    if path is None:
        raise InputError(f"{request.path} lacks {pattern[:-1]}.gz; copy it from MIMIC-CXR-JPG")
    table = request.table(path)
    columns = [table.require("data.path", name) for name in names]
    return [tuple(cells[column] for column in columns) for cells in table.rows]
