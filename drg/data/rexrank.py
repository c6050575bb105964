"""Outputs in the form that the ReXrank leaderboard takes."""

import json
from collections.abc import Iterable
from pathlib import Path

from drg.data.files import read_text
from drg.data.json_tables import keyed_entries
from drg.data.parsing import FileOptions, kind_of


def to_rexrank(path: Path, options: FileOptions, outputs: Iterable[tuple[str, str]]) -> str:
    """An object for each id. If the inputs at `path` were in this form, they keep their fields."""
    is_json = kind_of(path) == "json"
    given = keyed_entries(path, read_text(path, options.encoding)) if is_json else {}
    entries = iter(given.items())
    written = {}
    for name, output in outputs:
        key, fields = next(entries, (name, {}))
        written[key] = fields | {"model_prediction": output}
    return json.dumps(written, indent=1)
