"""A file's text, or the reason why there is none."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from drg.errors import InputError, SettingError

MAX_BYTES = 2**31  # unpacked; all of MIMIC-CXR's reports are a tenth of this
MAX_CHARACTERS = 100_000  # in one text

# No report holds these, and no database takes them.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_FILE_NAME = re.compile(
    r"(\S+ ){0,4}\S*\.(png|jpe?g|dcm|dicom|ima|tiff?|bmp|gif|webp|jp2|nii|gz|npy)"
    r"|(?=.*[\d/\\])[\w./\\:~-]*\w",  # DICOM files often have no suffix
    re.IGNORECASE | re.ASCII,
)


@contextmanager
def reading(path: Path, kind: str, *faults: type[Exception]) -> Iterator[None]:
    """Name the file when reading fails. A library's own words could quote a report."""
    damage: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error, *faults)
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    except damage:
        raise InputError(f"{path} is damaged, or is not {kind}; save it again") from None


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds over {MAX_BYTES >> 20:,} MiB; use a part of it")


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """The text, with line feeds as line ends and no byte order mark."""
    with reading(path, "a gzip file"):
        check_size(path, path.stat().st_size)
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as file:
                content = file.read(MAX_BYTES + 1)
        else:
            content = path.read_bytes()
    check_size(path, len(content))
    remedy = "set it to the file's encoding, such as cp1252, utf-16 or gb18030"
    try:
        text = content.decode(encoding)
    except LookupError:
        raise SettingError("data.encoding", f"names no encoding; {remedy}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        problem = f"is {encoding}, but {path}, line {line} is not; {remedy}"
        raise SettingError("data.encoding", problem) from None
    if "\0" in text:
        problem = f"is {encoding}, but {path} then holds null characters; {remedy}"
        raise SettingError("data.encoding", problem)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def text_fault(text: str) -> str | None:
    if len(text) > MAX_CHARACTERS:
        return f"has a text of over {MAX_CHARACTERS:,} characters; look for an unclosed quote"
    if (not text.isascii() or "\0" in text) and _NOT_TEXT.search(text):
        return "has a null or broken character; remove it"
    return None


def looks_like_file_name(text: str) -> bool:
    """Whether a message may show it. What is given as an image's name may be a report."""
    return len(text) < 256 and bool(_FILE_NAME.fullmatch(text))
