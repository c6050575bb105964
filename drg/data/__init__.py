"""Data sets and users' files, as samples. Importing this does not load torch."""

from drg.data.dataset import Dataset
from drg.data.formats.base import Format
from drg.data.inputs import read_inputs, read_reports
from drg.data.loading import load
from drg.data.pairs import PairedTexts, read_pairs
from drg.data.parsing import FileOptions, read_table
from drg.data.rows import Row
from drg.data.samples import Image, Sample
from drg.data.settings import DataSettings
from drg.data.tables import TableFile

__all__ = [
    "DataSettings",
    "Dataset",
    "FileOptions",
    "Format",
    "Image",
    "PairedTexts",
    "Row",
    "Sample",
    "TableFile",
    "load",
    "read_inputs",
    "read_pairs",
    "read_reports",
    "read_table",
]
