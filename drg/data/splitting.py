"""Keeping what belongs together on one side of a split."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations

from drg.data.rows import Row
from drg.data.samples import SPLITS, Sample
from drg.errors import InputError


def normalised(text: str) -> str:
    """Texts are the same when they differ only in case and spacing."""
    return " ".join(text.casefold().split())


def input_of(sample: Sample) -> Hashable:
    """The same images are the same study, whatever text is beside them."""
    return tuple(image.digest for image in sample.images) or normalised(sample.source)


def split(rows: Sequence[Row], shares: Mapping[str, float], seed: int) -> dict[str, list[Row]]:
    """Deal whole groups, or else whole sets of equal inputs. The rows' order does not matter."""
    units = [
        hashlib.sha256(
            f"{seed}:{row.group or _pictures(row) or normalised(row.source)}".encode()
        ).digest()
        for row in rows
    ]
    waiting = sorted(Counter(units).items())
    # The small splits choose first and take at least one unit, so that few rows still fill them.
    sides = {}
    for name in ("test", "val"):
        room = shares.get(name, 0) * len(rows)
        while room > 1e-9 and len(waiting) > 1:
            unit, size = waiting.pop()
            sides[unit] = name
            room -= size
    splits: dict[str, list[Row]] = {name: [] for name in SPLITS}
    for unit, row in zip(units, rows, strict=True):
        splits[sides.get(unit, "train")].append(row)
    return splits


def _pictures(row: Row) -> list[str]:
    return ["/".join(path.parts[-2:]) if path.stem.isdigit() else path.name for path in row.images]


def refuse_shared_patients(splits: Mapping[str, Sequence[Row]], remedy: str = "") -> None:
    for first, second in combinations(splits, 2):
        places = {row.group: row.place for row in splits[first] if row.group}
        for row in splits[second]:
            if row.group in places:
                raise InputError(
                    f"one patient is in two splits: {first}, {places[row.group]} and {second}, "
                    f"{row.place}; move the patient's rows to one of them{remedy}"
                )


def refuse_shared_rows(
    rows: Mapping[str, Sequence[Row]], samples: Mapping[str, Sequence[Sample]]
) -> None:
    """A row is in two splits when both have its id with its input."""
    named = {
        name: {
            row.key or row.id: (row, s) for row, s in zip(rows[name], samples[name], strict=True)
        }
        for name in rows
    }
    for first, second in combinations(rows, 2):
        shared = [
            (named[first][key], own) for key, own in named[second].items() if key in named[first]
        ]
        equal = [(a, b) for (a, one), (b, other) in shared if input_of(one) == input_of(other)]
        # Files that each number their rows from 1 share many ids, and a few inputs by chance.
        if 2 * len(equal) > len(shared):
            raise InputError(
                f"{len(equal):,} of the {len(rows[second]):,} {second} rows are also {first} rows, "
                f"with the same id and input, first {second}, {equal[0][1].place} and {first}, "
                f"{equal[0][0].place}; keep each row in one split"
            )
