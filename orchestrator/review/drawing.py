"""Drawing the cases of a review, and hiding which system wrote what."""

import random
import re
import secrets
from collections.abc import Sequence
from pathlib import Path

from drg.data import Sample
from drg.errors import InputError
from orchestrator.output import note
from orchestrator.output.sheets import SUFFIXES, write_sheet
from orchestrator.results.naming import find_scores, find_system
from orchestrator.results.trials import Query
from orchestrator.review import CASE, PREFERRED, REPORTS, key_of
from orchestrator.store import Store, queries

_INSTRUCTIONS = [
    "Each case has two reports by unnamed systems. Their order is drawn anew for every case.",
    f"Under {PREFERRED}, write 1 or 2 for the better report, or tie. Leave it empty to skip.",
    f"You may sort the rows and add columns. Leave the column {CASE} as it is.",
]
_SPACED = re.compile(r" (?=[.,;:](?:\s|$))")


def write_review(
    store: Store,
    names: tuple[str, str],
    query: Query,
    *,
    out: Path,
    key: Path | None = None,
    cases: int = 50,
    seed: int | None = None,
) -> None:
    if cases < 1:
        raise InputError("cases must be at least 1")
    key = key or key_of(out)
    _check_files(out, key)
    ids = [find_system(store, name, query)[0] for name in names]
    if ids[0] == ids[1]:
        raise InputError(f"{' and '.join(names)} are the same trial; name another")
    trials = [find_scores(store, [each], query).iloc[0] for each in ids]
    samples, others = (queries.split_samples(store, each["split_id", ""]) for each in trials)
    if [(s.id, s.target) for s in samples] != [(s.id, s.target) for s in others]:
        raise InputError(f"{' and '.join(names)} were not run on the same samples")
    outputs = _alike([queries.stored_outputs(store, each["evaluation_id", ""]) for each in trials])

    # With a fixed default, every sheet would have its sides in the same order.
    seed = secrets.randbelow(10**9) if seed is None else seed
    draw = random.Random(seed)
    chosen = _one_per_patient(samples, draw)[:cases]
    odd = draw.randrange(2)
    firsts = draw.sample([(n + odd) % 2 for n in range(len(chosen))], len(chosen))
    # A code of its own keeps a sheet from being read with another's key.
    code = "".join(random.Random(f"{seed}{ids}{query.split}{cases}").choices("BCDGHKMPRSTVXZ", k=5))
    sheet, answers = [], []
    for number, (position, first) in enumerate(zip(chosen, firsts, strict=True), 1):
        sample, case = samples[position], {CASE: f"{code}-{number:03}"}
        images = sample.images or others[position].images
        shown = {
            "images": "\n".join(str(image.path) for image in images),
            "source": sample.source or others[position].source,
            "reference": sample.target,
            REPORTS[0]: outputs[first][position],
            REPORTS[1]: outputs[1 - first][position],
        }
        sheet.append(case | shown | {PREFERRED: "", "comment": ""})
        sides = {"sample_id": sample.id, REPORTS[0]: "AB"[first], REPORTS[1]: "BA"[first]}
        about = {"A": names[0], "B": names[1], "trial_a": ids[0], "trial_b": ids[1]}
        answers.append(case | sides | about | {"split": query.split, "seed": str(seed)})
    unused = {name for name in ("images", "source") if not any(row[name] for row in sheet)}
    sheet = [{name: text for name, text in row.items() if name not in unused} for row in sheet]
    write_sheet(key, answers)
    write_sheet(out, sheet, choices={PREFERRED: ["1", "2", "tie"]}, remarks=_INSTRUCTIONS)
    fewer = ", one for each patient" if len(chosen) < min(cases, len(samples)) else ""
    note(f"Wrote {len(chosen):,} cases{fewer} to {out}. Keep its key, {key}, from the reader.")


def _check_files(out: Path, key: Path) -> None:
    if out.resolve() == key.resolve():
        raise InputError("--key must be another file than the sheet")
    for path in (out, key):
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"{path} must end in {' or '.join(SUFFIXES)}")
        if path.exists():
            raise InputError(f"{path} exists, and a review may need it; name a new file")


def _one_per_patient(samples: Sequence[Sample], draw: random.Random) -> list[int]:
    """Positions in a random order. The intervals take the cases to be independent."""
    first: dict[str | int, int] = {}
    for position in draw.sample(range(len(samples)), len(samples)):
        first.setdefault(samples[position].group or position, position)
    return list(first.values())


def _alike(sides: list[list[str]]) -> list[list[str]]:
    """Without the habits of a tokeniser, by which a reader would know one side."""
    sides = [[" ".join(text.split()) for text in side] for side in sides]
    if len({2 * sum(text == text.lower() for text in side) > len(side) for side in sides}) > 1:
        note("One system writes in lower case, so the sheet shows both that way.")
        sides = [[text.lower() for text in side] for side in sides]
    return [[_SPACED.sub("", text) for text in side] for side in sides]
