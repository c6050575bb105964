"""Loading and saving weights through transformers, in a way that never runs a repository's code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, GenerationConfig, PreTrainedConfig, PreTrainedModel
from transformers.utils import logging

from drg.errors import InputError, first_line
from drg.hub import weights_problem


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


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    """Blame the model for what transformers raises."""
    try:
        yield
    except ImportError as error:  # its later lines say what to install
        raise InputError(f"{name} cannot be loaded: {' '.join(str(error).split())}") from error
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"{name} cannot be loaded: {first_line(error)}") from error


def load_config(name: str | Path, revision: str | None) -> PreTrainedConfig:
    with loading(name), quietly():
        config: PreTrainedConfig = AutoConfig.from_pretrained(
            name, **source_options(name, revision)
        )
    return config


def load_pretrained(
    auto: Callable[[PreTrainedConfig], Any],
    name: str | Path,
    revision: str | None,
    adjust: Callable[[PreTrainedConfig], None] = lambda config: None,
    dtype: torch.dtype | Literal["auto"] = torch.float32,
) -> PreTrainedModel:
    """Load safetensors weights with the Auto class that `auto` picks for the config."""
    config = load_config(name, revision)
    adjust(config)
    if problem := weights_problem(str(name), revision):
        raise InputError(f"{name} {problem}")
    with loading(name), quietly():
        model, report = auto(config).from_pretrained(
            name,
            config=config,
            dtype=dtype,
            use_safetensors=True,
            output_loading_info=True,
            **source_options(name, revision),
        )
        # transformers would fill them at random. A pooler's output is never read.
        if lacking := [key for key in report["missing_keys"] if "pooler" not in key]:
            raise ValueError(f"it lacks the weights {min(lacking)}")
    loaded: PreTrainedModel = model
    return loaded


def save_pretrained(model: PreTrainedModel, folder: Path) -> None:
    """Of the generation config, only the markers are kept.

    The rest was chosen for other weights, and transformers refuses to save settings that
    contradict each other, as a temperature without sampling does in many published models.
    """
    given = model.generation_config.to_diff_dict()
    markers = {key: ids for key, ids in given.items() if key.endswith("_token_id") and ids != -1}
    model.generation_config = GenerationConfig(**markers)
    with quietly():
        model.save_pretrained(folder)
