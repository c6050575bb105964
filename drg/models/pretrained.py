"""Loading weights through transformers, in a way that never runs a repository's code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, PreTrainedConfig, PreTrainedModel
from transformers.utils import logging

from drg.errors import InputError, first_line


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' progress bars and loading reports."""
    shown, verbosity = logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if shown:
            logging.enable_progress_bar()


def source_options(name: str | Path, revision: str | None) -> dict[str, Any]:
    # A folder's revision is its digest, which means nothing to transformers.
    return {"revision": None if Path(name).is_dir() else revision, "trust_remote_code": False}


def load_pretrained(
    auto: Callable[[PreTrainedConfig], Any],
    name: str | Path,
    revision: str | None,
    adjust: Callable[[PreTrainedConfig], None] = lambda config: None,
) -> PreTrainedModel:
    """Load float32 safetensors weights with the Auto class that `auto` picks for the config."""
    options = source_options(name, revision)
    try:
        config = AutoConfig.from_pretrained(name, **options)
        adjust(config)
        with quietly():
            model, loading = auto(config).from_pretrained(
                name,
                config=config,
                dtype=torch.float32,
                use_safetensors=True,
                output_loading_info=True,
                **options,
            )
        # transformers would fill them at random. A pooler's output is never read.
        if lacking := [key for key in loading["missing_keys"] if "pooler" not in key]:
            raise ValueError(f"it lacks the weights {min(lacking)}")
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise InputError(f"{name} cannot be loaded: {first_line(error)}") from error
    loaded: PreTrainedModel = model
    return loaded
