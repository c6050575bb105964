"""Modules that load torch, imported at first use. A decoder's settings are read without them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, value := getattr(import_module(self._module), name))
        return value


if TYPE_CHECKING:
    import torch

    from drg.decoding import cache, ranking
else:
    torch, cache, ranking = map(_Deferred, ["torch", "drg.decoding.cache", "drg.decoding.ranking"])

__all__ = ["cache", "ranking", "torch"]
