"""Data sets and users' files, as samples. Importing this does not load torch."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drg.data.dataset import Dataset as Dataset
    from drg.data.formats.base import Format as Format
    from drg.data.inputs import read_inputs as read_inputs
    from drg.data.inputs import read_reports as read_reports
    from drg.data.loading import load as load
    from drg.data.pairs import PairedTexts as PairedTexts
    from drg.data.pairs import read_pairs as read_pairs
    from drg.data.parsing import FileOptions as FileOptions
    from drg.data.parsing import read_table as read_table
    from drg.data.rows import Row as Row
    from drg.data.samples import Image as Image
    from drg.data.samples import Sample as Sample
    from drg.data.settings import DataSettings as DataSettings
    from drg.data.tables import TableFile as TableFile

# Imported on first use, so that reading a store does not pay for every file format.
_HOMES = {
    "DataSettings": "settings",
    "Dataset": "dataset",
    "FileOptions": "parsing",
    "Format": "formats.base",
    "Image": "samples",
    "PairedTexts": "pairs",
    "Row": "rows",
    "Sample": "samples",
    "TableFile": "tables",
    "load": "loading",
    "read_inputs": "inputs",
    "read_pairs": "pairs",
    "read_reports": "inputs",
    "read_table": "parsing",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'drg.data' has no attribute {name!r}")
    return getattr(import_module(f"drg.data.{_HOMES[name]}"), name)
