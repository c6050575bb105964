"""Rearranging a module tree without touching the original or copying its weights."""

import copy
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from torch import nn
from torch.utils.checkpoint import checkpoint


def twin[M: nn.Module](module: M) -> M:
    """New modules and configuration around the same tensors."""
    tensors = [*module.parameters(), *module.buffers()]
    return copy.deepcopy(module, {id(tensor): tensor for tensor in tensors})


def swap(module: nn.Module, replacement: Callable[[nn.Module], nn.Module | None]) -> None:
    """Replace each descendant for which `replacement` returns a module."""
    for name, child in module.named_children():
        new = replacement(child)
        if new is None:
            swap(child, replacement)
        else:
            setattr(module, name, new.train(child.training))


def recomputed(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A call that keeps no activations: the backward pass repeats it, with the same dropout."""
    return checkpoint(copy_context().run, function, *arguments, use_reentrant=False, **options)


def is_plain(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether calling `module` does just what `kind` does, so that it can be replaced."""
    return (
        getattr(module.forward, "__func__", None) is kind.forward
        and not (module._forward_hooks or module._forward_pre_hooks)
        and all(type(parameter) is nn.Parameter for parameter in module.parameters())
    )
