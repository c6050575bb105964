"""Components, their settings, and the plugins that bring more. Nothing here imports torch."""

from drg.registry.settings import PRECISIONS, Settings, Value, setting

__all__ = ["PRECISIONS", "Settings", "Value", "setting"]
