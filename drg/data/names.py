"""What columns are usually called."""

import re
from typing import NamedTuple


class Role(NamedTuple):
    """What a column is read as, with the names that are taken when the user gives none."""

    key: str  # the setting that names the column
    usual: tuple[str, ...]
    general: tuple[str, ...] = ()  # taken only when no usual name is there


_TEXT = ("report", "text", "caption")

SOURCE = Role("source", ("source", "findings", "section_findings"))
TARGET = Role("target", ("target", "impression", "section_impression"), ("reference",))
IMAGE_TARGET = Role(
    "target", ("target", "report", "findings", "section_findings"), ("reference", "caption")
)
IMAGE = Role("image", ("image", "images", "image_path"))
HYPOTHESIS = Role("hypothesis", ("hypothesis", "prediction", "output", "model_prediction"), _TEXT)
REFERENCE = Role(
    "reference", ("reference", *TARGET.usual, "section_findings", "ground_truth"), _TEXT
)

OWN_IDS = ("id", "sample_id")
IDS = (*OWN_IDS, "dicom_id", "study_id", "uid", "image_id", "accession", "accession_number")
STUDIES = ("study_id", "uid", "accession", "accession_number")

_PATIENT_ID = "(id|uid|no|nr|num|number|key|code|hash|identifier|mrn|name|#)"
_PATIENT = re.compile(
    f"(deid|anon|anonymi[sz]ed|hashed)?((patient|subject|participant)s?{_PATIENT_ID}?"
    f"|(person|pat|pt|subj){_PATIENT_ID}|pid|mrn|medicalrecord{_PATIENT_ID})"
)
_INDEX = re.compile(r"|index|unnamed:0(\.\d)?")


def plain(name: str) -> str:
    """Names are the same whatever their case and spacing."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def among(name: str, names: tuple[str, ...]) -> bool:
    return plain(name) in map(plain, names)


def is_patient(name: str) -> bool:
    return bool(_PATIENT.fullmatch(plain(name).replace(".", "")))


def is_index(name: str) -> bool:
    """Whether pandas gives this name to the row numbers that it saves."""
    return bool(_INDEX.fullmatch(name.replace(" ", "").casefold()))


def is_usual(name: str) -> bool:
    """Whether a row that holds this is a header, and not a report."""
    return plain(name) in _USUAL or is_patient(name)


_ROLES = SOURCE, TARGET, IMAGE_TARGET, IMAGE, HYPOTHESIS, REFERENCE
_USUAL = {*map(plain, IDS), *(plain(n) for role in _ROLES for n in (*role.usual, *role.general))}
