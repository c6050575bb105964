"""Systems' names for a paper: the model, then whatever tells it from the other rows."""

from collections.abc import Sequence
from pathlib import PurePath

from drg.registry import Value
from orchestrator.results.formatting import title
from orchestrator.settings import Settings, varying

_NAMES = {
    "bart": "BART",
    "gpt2": "GPT-2",
    "topdown": "Top-down",
    "xlinear": "X-Linear",
    "retrieval": "Retrieval",
    "constant": "Constant report",
    "nearest": "Nearest neighbour",
    "text-only": "Text alone",
    "gs": "greedy",
    "beam": "beam search",
    "ns": "nucleus sampling",
    "tks": "top-k sampling",
    **{name: name.upper() for name in ("cs", "dcs", "mbr")},
}
_LONGEST = 24  # characters of a setting's value; prompts and the like are numbered instead


def system_labels(systems: Sequence[Settings]) -> list[str]:
    models = list(map(_model, systems))
    labels = []
    for model, settings in zip(models, systems, strict=True):
        rivals = [each for name, each in zip(models, systems, strict=True) if name == model]
        keys = (key for key in varying(rivals) if settings.get(key) is not None)
        details = ", ".join(_setting(key, settings[key], rivals) for key in keys)
        labels.append(f"{model} ({details})" if details else model)
    return labels


def _model(settings: Settings) -> str:
    """A hub's name or a folder goes by its last part: the rest is its owner, or a disk."""
    pretrained, backbone = (
        PurePath(str(settings.get(key) or "")).name for key in ("pretrained", "backbone")
    )
    name = str(settings.get("family") or settings["decoder"])
    return " + ".join(filter(None, [backbone, pretrained or _NAMES.get(name, name)]))


def _setting(key: str, value: Value, rivals: Sequence[Settings]) -> str:
    if key == "decoder":
        return _NAMES.get(str(value), str(value))
    name = title(key).replace("_", " ")
    if isinstance(value, bool):
        return name if value else f"no {name}"
    text = f"{value:.4g}" if isinstance(value, float) else str(value)
    if len(text) <= _LONGEST:
        return f"{name}={text}"
    values = list(dict.fromkeys(each[key] for each in rivals if key in each))
    return f"{name} {values.index(value) + 1}"
