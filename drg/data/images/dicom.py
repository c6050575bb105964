"""What pydicom needs to read DICOM files as archives really hold them.

This module is also a decoding plugin of pydicom. Of its own plugins only one reads 12-bit JPEG,
under the GPL; imagecodecs reads that, lossless JPEG and JPEG-LS under BSD licences.
"""

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder
from pydicom.pixels.utils import pixel_array

_PLUGIN = "drg"
_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)


def stored_values(dataset: Dataset) -> NDArray[np.generic]:
    """The pixels before any lookup table."""
    syntax = dataset.file_meta.TransferSyntaxUID
    pillow_reads_it = syntax == uid.JPEGExtended12Bit and dataset.BitsStored == 8
    # Named, so that pixels do not depend on which other plugins a machine has.
    plugin = _PLUGIN if is_available(syntax) and not pillow_reads_it else ""
    return pixel_array(dataset, decoding_plugin=plugin)


def repair(dataset: Dataset) -> list[str]:
    """Mend the display settings that pydicom refuses or misreads. Returns their keywords."""
    repaired = []
    for keyword, default in (("RescaleIntercept", 0), ("VOILUTFunction", "LINEAR")):
        if keyword in dataset and dataset[keyword].is_empty:
            setattr(dataset, keyword, default)
    if "RescaleSlope" in dataset and not dataset.RescaleSlope:
        dataset.RescaleSlope = 1
        repaired.append("RescaleSlope")
    if dataset.get("WindowWidth") is not None and not np.ravel(dataset.WindowWidth)[0] > 0:
        dataset.WindowWidth = None
    for keyword in ("ModalityLUTSequence", "VOILUTSequence"):
        for table in dataset.get(keyword, [])[:1]:
            if table.get("LUTDescriptor") and table.get("LUTData"):
                bits = _widen(table)
                # pydicom indexes an 8-bit VOI table in 8 bits, so deeper pixels wrap around.
                if keyword == "VOILUTSequence" and bits == 8 < dataset.BitsStored:
                    repaired.append(keyword)
    return repaired


def _widen(table: Dataset) -> int:
    """Give a lookup table 16-bit entries. Returns the bits that they had."""
    entries, first, bits = table.LUTDescriptor
    count = entries or 2**16
    if isinstance(table.LUTData, bytes) and len(table.LUTData) < 2 * count:
        table.add_new("LUTData", "US", list(table.LUTData[:count]))
    table.LUTDescriptor = [entries, first, 16]
    return int(bits)


def is_available(syntax: str) -> bool:
    """pydicom asks this of every plugin."""
    return syntax in _JPEG + _JPEG_LS


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    if runner.transfer_syntax in _JPEG_LS:
        values = imagecodecs.jpegls_decode(encoded)
    else:
        # pydicom converts colours itself, by the file's photometric interpretation.
        colours = "RGB" if runner.samples_per_pixel == 3 else None
        values = imagecodecs.jpeg8_decode(encoded, colorspace=colours, outcolorspace=colours)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    runner.set_option("planar_configuration", 0)
    return values.tobytes()


for _syntax in _JPEG + _JPEG_LS:
    get_decoder(_syntax).add_plugin(_PLUGIN, (__name__, decode_frame.__name__))
