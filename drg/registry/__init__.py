"""Components, their settings, and the plugins that bring more. Nothing here imports torch."""

from drg.registry.choice import Choice
from drg.registry.component import Component
from drg.registry.plugins import PluginFile, discover, load_plugins
from drg.registry.settings import PRECISIONS, Settings, Value, setting

__all__ = [
    "PRECISIONS",
    "Choice",
    "Component",
    "PluginFile",
    "Settings",
    "Value",
    "discover",
    "load_plugins",
    "setting",
]
