"""The columns by which scores are broken down."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from drg.errors import SettingError

if TYPE_CHECKING:
    from drg.data.rows import Row

REFERENCE = "reference"  # the slice that needs no column: normal or abnormal
BLANK = "(blank)"
MAX_LEVELS = 20

type Slices = Mapping[str, Sequence[str]]  # by column, each sample's value


def slices_of(splits: Mapping[str, Sequence["Row"]]) -> dict[str, Slices]:
    """By split. Values that differ only in case or spacing take the first one's spelling."""
    spellings: dict[str, dict[str, str]] = {}
    found: dict[str, dict[str, list[str]]] = {split: {} for split in splits}
    for split, rows in splits.items():
        for row in rows:
            for name, cell in row.slices:
                value = " ".join(cell.split()) or BLANK
                spelt = spellings.setdefault(name, {}).setdefault(value.casefold(), value)
                found[split].setdefault(name, []).append(spelt)
    for name, values in spellings.items():
        if name.casefold() == REFERENCE:
            raise SettingError("data.slices", f"cannot have {name}, which is built in; rename it")
        if len(values) > MAX_LEVELS:
            raise SettingError(
                "data.slices",
                f"names {name}, which has {len(values):,} values; a slice may have {MAX_LEVELS}, "
                "so add a column that groups them",
            )
    return dict(found)
