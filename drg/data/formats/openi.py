"""The Open-i chest X-ray reports (Demner-Fushman et al., 2016), from their archive."""

import re
import shutil
import tarfile
import tempfile
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen
from xml.etree import ElementTree

from drg.cache import cache_folder
from drg.data.files import check_size, reading
from drg.data.formats.base import SectionFormat
from drg.data.rows import Row
from drg.errors import InputError, SettingError

ARCHIVE = "NLMCXR_reports.tgz"
URL = f"https://openi.nlm.nih.gov/imgs/collections/{ARCHIVE}"
SECTIONS = ("comparison", "indication", "findings", "impression")


class OpenI(SectionFormat, name="openi"):
    sections = SECTIONS
    metrics = ("findings",)
    needs_path = False

    def read(self, path: Path) -> list[Row]:
        folder = self.image_folder
        files = {_picture(file.name): file for file in sorted(folder.glob("*"))} if folder else {}
        rows = []
        for name, report in _reports(path if self.path else _download()):
            views = [image.get("id", "") for image in report.iter("parentImage")]
            images = [files.get(_picture(v), folder / f"{v}.png") for v in views] if folder else []
            row = Row(_uid(name, report), images=tuple(images), place=name)
            rows.append(self.filled(row, _sections(report)))
        # An archive's order depends on who packed it.
        return sorted(rows, key=lambda row: (len(row.id or ""), row.id))


def sections_by_report(archive: Path) -> dict[str, dict[str, str]]:
    """Each report's sections, by its id, such as CXR1."""
    return {_uid(name, report): _sections(report) for name, report in _reports(archive)}


def _uid(name: str, report: ElementTree.Element) -> str:
    return next((element.get("id", "") for element in report.iter("uId")), Path(name).stem)


def _sections(report: ElementTree.Element) -> dict[str, str]:
    parts = report.iter("AbstractText")
    return {part.get("Label", "").lower(): (part.text or "").strip() for part in parts}


def _picture(name: str) -> str:
    """Open-i's CXR1_1_IM-0001-3001.png is Kaggle's 1_IM-0001-3001.dcm.png."""
    return re.sub(r"^(?:CXR)?(\d+)_.*?(IM-[\d-]+).*", r"\1_\2", name)


def _reports(path: Path) -> list[tuple[str, ElementTree.Element]]:
    reports, size = [], 0
    faults = tarfile.TarError, ElementTree.ParseError
    with reading(path, "the NLMCXR_reports.tgz archive", *faults), tarfile.open(path) as archive:
        for member in archive:
            check_size(path, size := size + member.size + tarfile.BLOCKSIZE)
            # macOS packs a hidden twin beside each file.
            wanted = member.isfile() and re.fullmatch(r"[^.].*\.xml", Path(member.name).name)
            if wanted and (file := archive.extractfile(member)):
                reports.append((member.name, ElementTree.parse(file).getroot()))
    if not reports:
        raise InputError(f"{path} holds no XML reports; name NLMCXR_reports.tgz")
    return reports


def _download() -> Path:
    folder = cache_folder()
    path = folder / ARCHIVE
    if path.exists():
        return path
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            partial = Path(scratch) / path.name
            with urlopen(URL, timeout=60) as response, partial.open("wb") as file:
                shutil.copyfileobj(response, file)
            _reports(partial)  # an error page must not be kept
            return partial.replace(path)
    except (OSError, HTTPException, InputError) as error:
        problem = f"is not set, and downloading {URL} failed ({error}); fetch it and name it here"
        raise SettingError("data.path", problem) from None
