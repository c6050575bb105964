"""The data of the sample browser: all the patient text, ids and images that a page holds."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from PIL import Image as Pillow

from drg.data.images import pixels, thread_pool
from drg.data.samples import Image
from drg.errors import InputError
from drg.metrics import PRESETS, max_trr
from orchestrator.report import choosing
from orchestrator.results.leaderboard import Ranking
from orchestrator.results.samples import scores_by_sample, split_repeats
from orchestrator.results.systems import System
from orchestrator.store import Store, queries

SYSTEMS = 16


@dataclass(frozen=True)
class Browser:
    data: dict[str, Any]  # for browser.js
    left_out: list[str]


def browser(store: Store, ranking: Ranking, most: int) -> Browser:
    systems = _systems(ranking)
    first = systems[0].entries[0]
    samples = queries.split_samples(store, first.split_id)
    count = min(most, len(samples))
    positions = [number * len(samples) // count for number in range(count)]
    thumbnails = _thumbnails([image for at in positions for image in samples[at].images])

    preset = first.scoring["preset"]
    texts: list[dict[str, Any]] = []

    @cache  # decoders often agree, so each text is in the page once
    def text(content: str) -> int:
        ratio = max_trr(PRESETS[preset].tokenize(content))
        texts.append({"pieces": split_repeats(content, preset), "trr": _short(ratio)})
        return len(texts) - 1

    # Not every metric has a score for each sample.
    metric = ranking.metric if ranking.metric in scores_by_sample(store, first) else "rouge_l"

    def outputs(system: System) -> dict[str, Any]:
        entry = system.entries[0]
        written = queries.stored_outputs(store, entry.evaluation_id)
        branches = queries.stored_candidates(store, entry.evaluation_id)
        scores = scores_by_sample(store, entry).get(metric) or [None] * len(written)
        return {
            "name": choosing.name(ranking, system),
            "trial": entry.trial_id,
            "outputs": [text(written[at]) for at in positions],
            "candidates": [list(map(text, branches[at] or ())) for at in positions],
            "scores": [_short(scores[at]) for at in positions],
        }

    data = {
        "metric": choosing.title(metric),
        "lowerIsBetter": metric in ranking.lower_is_better,
        "samples": [
            {
                "id": sample.id,
                "source": sample.source,
                "reference": sample.target,
                "images": [thumbnails[image] for image in sample.images],
            }
            for sample in (samples[at] for at in positions)
        ],
        "systems": list(map(outputs, systems)),
        "texts": texts,
    }
    left_out = []
    if count < len(samples):
        left_out.append(
            f"The sample browser has {count:,} of {len(samples):,} samples, evenly spaced; "
            "--samples changes that."
        )
    if len(systems) < len(ranking.systems):
        left_out.append(
            f"The sample browser has {len(systems)} of {len(ranking.systems):,} systems; "
            "--where chooses others."
        )
    if lost := sum(thumbnail is None for thumbnail in thumbnails.values()):
        left_out.append(
            f"{lost:,} images are left out: they have moved or changed since the sweep."
        )
    return Browser(data, left_out)


def _systems(ranking: Ranking) -> list[System]:
    """The best on validation, each decoder's best, the baselines, and then the first rows."""
    trained = choosing.trained(ranking)
    first = choosing.pick(ranking, trained or ranking.systems)
    each = choosing.pick_each(ranking, trained, choosing.decoder)
    wanted = dict.fromkeys([first, *each, *choosing.baselines(ranking), *ranking.systems])
    # An imported system may list the same references under other ids.
    return [s for s in wanted if s.entries[0].split_id == first.entries[0].split_id][:SYSTEMS]


def _thumbnails(images: Sequence[Image]) -> dict[Image, str | None]:
    distinct = list(dict.fromkeys(images))
    with thread_pool() as pool:
        return dict(zip(distinct, pool.map(_thumbnail, distinct), strict=True))


def _thumbnail(image: Image) -> str | None:
    """Made from the pixels alone, so that no DICOM or EXIF field reaches the page."""
    try:
        picture = Pillow.fromarray(pixels(image))
    except InputError:
        return None
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=70, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def _short(number: float | None) -> float | None:
    return None if number is None else round(number, 4)
