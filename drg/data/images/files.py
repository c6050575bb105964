"""From one image file to its pixels and its digest."""

import hashlib
import io
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageOps, UnidentifiedImageError

from drg.data.files import looks_like_file_name
from drg.data.samples import Image
from drg.errors import InputError

MAX_PIXELS = 64_000_000  # a large radiograph has 12 million
MAX_BYTES = 2**28


def pixels(image: Image, height: int = 224, width: int = 224) -> NDArray[np.uint8]:
    """The whole image as RGB [height, width, 3], with bone bright."""
    resized = picture(image, height, width).resize((width, height), Pillow.Resampling.BILINEAR)
    return np.asarray(resized.convert("RGB"))


def picture(image: Image, height: int, width: int) -> Pillow.Image:
    """In its own proportions, and in enough detail for this size."""
    found, digest = read(image.path, height, width)
    if digest != image.digest:
        raise InputError(f"{image.path} changed after it was read; run again")
    return found


def read(path: Path, height: int = 1, width: int = 1) -> tuple[Pillow.Image, str]:
    """A file's picture, in enough detail for this size, and its digest."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{_shown(path)}: {error.strerror}") from None
    digest = hashlib.sha256(content)
    try:
        # DICOM files often have no suffix, but always this mark.
        if content[128:132] == b"DICM":
            picture, repairs = _dicom(io.BytesIO(content))
            # A repair changes the pixels, and so must change the ids of work on them.
            digest.update(" ".join(repairs).encode())
        else:
            picture = _png_or_jpeg(io.BytesIO(content), height, width)
    except UnidentifiedImageError:
        raise InputError(f"{path} is not a PNG, JPEG or DICOM image") from None
    # Decoders meet a damaged file with errors of many kinds.
    except Exception as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{path} cannot be decoded: {reason}") from None
    return picture, digest.hexdigest()


def _shown(path: Path) -> str:
    """What is given as a file's name may be a report, which no message may quote."""
    folder = next(filter(os.path.isdir, path.parents), Path())
    if os.path.lexists(path) or looks_like_file_name(str(path.relative_to(folder))):
        return str(path)
    return "an input that does not look like a file's name"


def _png_or_jpeg(file: io.BytesIO, height: int, width: int) -> Pillow.Image:
    opened = Pillow.open(file, formats=("PNG", "JPEG"))
    _refuse_too_large(opened.width * opened.height)
    # A large JPEG decodes several times faster at a fraction of its size.
    opened.draft(None, (2 * width, 2 * height))
    picture = ImageOps.exif_transpose(opened)
    if not picture.mode.startswith("I"):
        return picture if picture.mode == "L" else picture.convert("RGB")
    # A detector's 10 to 14 bits are saved as 16 without scaling.
    values = np.asarray(picture)
    return _grey(values, 0, 2 ** max(8, int(values.max()).bit_length()) - 1)


def _dicom(file: io.BytesIO) -> tuple[Pillow.Image, list[str]]:
    from pydicom import dcmread
    from pydicom.pixels.processing import apply_modality_lut, apply_voi_lut

    from drg.data.images import dicom

    dataset = dcmread(file)
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        raise ValueError("it has several frames")
    _refuse_too_large(dataset.Rows * dataset.Columns)
    values = dicom.stored_values(dataset)
    if dataset.SamplesPerPixel == 3:
        return Pillow.fromarray(values), []
    repairs = dicom.repair(dataset)
    values = apply_voi_lut(apply_modality_lut(values, dataset), dataset)
    black, white = float(values.min()), float(values.max())
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        black, white = white, black
    return _grey(values, black, white), repairs


def _refuse_too_large(count: int) -> None:
    if count > MAX_PIXELS:
        raise ValueError(f"it has {count:,} pixels, and the limit is {MAX_PIXELS:,}")


def _grey(values: NDArray[np.generic], black: float, white: float) -> Pillow.Image:
    scaled = (values.astype(np.float32) - black) * (255 / (white - black or 1))
    return Pillow.fromarray(scaled.round().astype(np.uint8))
