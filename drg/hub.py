"""Naming and checking pretrained weights and checkpoints, without loading them."""

import hashlib
import json
import shlex
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from drg.errors import InputError, SettingError

# Weights, configuration and tokenizer: nothing else in a folder changes a model.
_MODEL_FILES = {".safetensors", ".json", ".txt", ".model"}
CHAT_TEMPLATE = "chat_template.jinja"  # which matters only to a model that is prompted
_SAFETENSORS = ("model.safetensors", "model.safetensors.index.json")
_PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")


def folder_digest(folder: Path) -> str:
    """A SHA-256 over the names and contents of a model folder's files."""
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in _MODEL_FILES and path.is_file():
            with path.open("rb") as file:
                digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def revision_of(name: str, revision: str | None, *, key: str) -> str:
    """A folder's digest, or the commit of a hub model. Errors blame the setting `key`."""
    folder = Path(name)
    if not folder.is_dir():
        revision = _hub_commit(name, revision, key)
    elif not (folder / "config.json").is_file():
        raise SettingError(key, f"names {name}, which lacks config.json")
    if problem := weights_problem(name, revision):
        raise SettingError(key, f"names {name}, which {problem}")
    return folder_digest(folder) if folder.is_dir() else str(revision)


def weights_problem(name: str, revision: str | None) -> str | None:
    """Why a model's weights cannot be loaded, with the remedy, if they are not safetensors."""
    if Path(name).is_dir():
        if any(Path(name).glob("*.safetensors")):
            return None
        folder, steps = name, []
    elif _hub_lacks_safetensors(name, revision):
        folder = name.rpartition("/")[2]
        steps = [f"hf download {name} --revision {revision or 'main'} --local-dir {folder}"]
    else:
        return None
    classes = (read_json(name, revision, "config.json") or {}).get("architectures") or []
    loader = next(filter(str.isidentifier, classes), "AutoModel")
    code = f"import sys, transformers; transformers.{loader}.from_pretrained(sys.argv[1])"
    steps.append(f'python -c "{code}.save_pretrained(sys.argv[1])" {shlex.quote(folder)}')
    return (
        "has no safetensors weights, and .bin weights can run code when they are loaded. "
        f"If you trust them, convert them and name the folder {folder}:\n  " + "\n  ".join(steps)
    )


def read_json(name: str, revision: str | None, file: str) -> dict[str, Any] | None:
    """One of a model's JSON files, or None if it has no such file."""
    path = Path(name, file) if Path(name).is_dir() else _hub_file(name, revision, file)
    if path is None or not path.is_file():
        return None
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged; restore it") from None


@cache
def _hub_file(name: str, revision: str | None, file: str) -> Path | None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except (OSError, ValueError) as error:
        # The cache also remembers which files the hub lacks.
        known = try_to_load_from_cache(name, file, revision=revision) is not None
        if known or isinstance(error, RemoteEntryNotFoundError):
            return None
        raise InputError(
            f"{name}'s {file} is not in the cache, and the hub cannot be reached "
            f"({type(error).__name__}); run once with the network, or name a folder"
        ) from error


@cache
def _hub_lacks_safetensors(name: str, revision: str | None) -> bool:
    """False where neither the cache nor the hub can tell."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

    def cached(file: str) -> bool:
        return isinstance(try_to_load_from_cache(name, file, revision=revision), str)

    def served(file: str) -> bool:
        # The HTTP client's errors share no base with the hub's own.
        with suppress(Exception):
            return bool(get_hf_file_metadata(hf_hub_url(name, file, revision=revision)))
        return False

    if any(map(cached, _SAFETENSORS)) or any(map(served, _SAFETENSORS)):
        return False
    return any(map(cached, _PICKLES)) or served("config.json")


@cache
def _hub_commit(name: str, revision: str | None, key: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        # Unlike asking the hub's API, this also works offline, from the cache.
        config = hf_hub_download(name, "config.json", revision=revision)
    except (OSError, ValueError) as error:
        raise SettingError(
            key,
            f"names {name}, which is neither a folder nor a hub model that can be reached "
            f"({type(error).__name__}); check the name and the network",
        ) from error
    return Path(config).parent.name


def fetch_if_it_has(name: str | Path, file: str) -> str | Path:
    """A local copy of a hub model that has this file. Any other name is returned as it is."""
    from huggingface_hub import hf_hub_download, snapshot_download
    from huggingface_hub.errors import EntryNotFoundError

    if Path(name).is_dir():
        return name
    try:
        hf_hub_download(str(name), file)
    except (OSError, ValueError, EntryNotFoundError):
        return name
    patterns = [CHAT_TEMPLATE, *(f"*{suffix}" for suffix in _MODEL_FILES)]
    return snapshot_download(str(name), allow_patterns=patterns)
