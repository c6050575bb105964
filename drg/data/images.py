"""Radiographs as files (PNG, JPEG, DICOM) and as pixels."""

import hashlib
import io
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageOps, UnidentifiedImageError

from drg.data.samples import Image
from drg.errors import InputError

SIDE = 224
MAX_PIXELS = 64_000_000  # a large radiograph has 12 million
MAX_BYTES = 2**28
_NAMED = 5  # bad files in one message


def inspect_all(paths: Iterable[Path]) -> list[Image]:
    """Name each file by its content, having checked that it can be decoded."""
    listed = list(paths)
    distinct = list(dict.fromkeys(listed))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = dict(zip(distinct, pool.map(_inspect, distinct), strict=True))
    if faults := [fault for fault in found.values() if isinstance(fault, str)]:
        more = [f"and {len(faults) - _NAMED} more"] if len(faults) > _NAMED else []
        lines = "\n  ".join(faults[:_NAMED] + more)
        raise InputError(f"replace these images, or leave their samples out:\n  {lines}")
    return [image for path in listed if isinstance(image := found[path], Image)]


def _inspect(path: Path) -> Image | str:
    try:
        content = _read(path)
        _decode(path, content)
    except InputError as error:
        return str(error)
    return Image(path, hashlib.sha256(content).hexdigest())


def pixels(image: Image) -> NDArray[np.uint8]:
    """RGB [224, 224, 3], with bone bright."""
    content = _read(image.path)
    if hashlib.sha256(content).hexdigest() != image.digest:
        raise InputError(f"{image.path} changed after it was read; run again")
    picture = _decode(image.path, content).resize((SIDE, SIDE), Pillow.Resampling.BILINEAR)
    return np.asarray(picture.convert("RGB"))


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _decode(path: Path, content: bytes) -> Pillow.Image:
    try:
        # DICOM files often have no suffix, but always this mark.
        return (_dicom if content[128:132] == b"DICM" else _picture)(io.BytesIO(content))
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a PNG, JPEG or DICOM image") from None
    # Decoders meet a damaged file with errors of many kinds.
    except Exception as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{path} cannot be decoded: {reason}") from None


def _limit(count: int) -> None:
    if count > MAX_PIXELS:
        raise ValueError(f"it has {count:,} pixels, and the limit is {MAX_PIXELS:,}")


def _picture(file: io.BytesIO) -> Pillow.Image:
    opened = Pillow.open(file, formats=("PNG", "JPEG"))
    _limit(opened.width * opened.height)
    # A large JPEG decodes several times faster at a fraction of its size.
    opened.draft(None, (2 * SIDE, 2 * SIDE))
    picture = ImageOps.exif_transpose(opened)
    if not picture.mode.startswith("I"):
        return picture if picture.mode == "L" else picture.convert("RGB")
    # A detector's 10 to 14 bits are saved as 16 without scaling.
    values = np.asarray(picture)
    return _grey(values, 0, 2 ** max(8, int(values.max()).bit_length()) - 1)


def _dicom(file: io.BytesIO) -> Pillow.Image:
    from pydicom import dcmread
    from pydicom.pixels.processing import apply_modality_lut, apply_voi_lut

    study = dcmread(file)
    if int(study.get("NumberOfFrames") or 1) > 1:
        raise ValueError("it has several frames")
    _limit(study.Rows * study.Columns)
    if study.SamplesPerPixel == 3:
        return Pillow.fromarray(study.pixel_array)
    values = apply_voi_lut(apply_modality_lut(study.pixel_array, study), study)
    black, white = float(values.min()), float(values.max())
    if study.PhotometricInterpretation == "MONOCHROME1":
        black, white = white, black
    return _grey(values, black, white)


def _grey(values: NDArray[np.generic], black: float, white: float) -> Pillow.Image:
    scaled = (values.astype(np.float32) - black) * (255 / (white - black or 1))
    return Pillow.fromarray(scaled.round().astype(np.uint8))
