"""Radiographs as files (PNG, JPEG, DICOM) and as pixels."""

from drg.data.images.files import pixels
from drg.data.images.inspection import inspect_all, thread_pool

__all__ = ["inspect_all", "pixels", "thread_pool"]
