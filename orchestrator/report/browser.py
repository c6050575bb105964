"""The data of the sample browser: all the patient text, ids and images that a page holds."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import pandas as pd
from PIL import Image as Pillow

from drg.data.images import pixels, thread_pool
from drg.data.samples import Image
from drg.errors import InputError
from drg.metrics import PRESETS, max_trr
from orchestrator.report import selection
from orchestrator.results import formatting
from orchestrator.results.ranking import Ranking
from orchestrator.results.repeats import split_repeats
from orchestrator.results.samples import read_samples, sample_metric, sample_order, sample_scores
from orchestrator.store import Store, queries

SYSTEMS = 16


@dataclass(frozen=True)
class Browser:
    data: dict[str, Any]  # for browser.js
    left_out: list[str]


def browser(store: Store, ranking: Ranking, most: int) -> Browser:
    systems = _systems(ranking)
    split = queries.split_samples(store, systems["split_id"].iloc[0])
    scores = {key: sample_scores(store, systems, key) for key in systems.index}
    metric = sample_metric(ranking.metric, scores[systems.index[0]])
    scores = {key: each.reindex(columns=list({metric, "max_trr"})) for key, each in scores.items()}
    orders = {
        sort: {
            key: sample_order(s, sort, metric, ranking.lower_is_better) for key, s in scores.items()
        }
        for sort in ("worst", "best", "repetitive")
    }
    positions = _positions(orders, len(split), most)
    samples = [split[at] for at in positions]
    thumbnails = _thumbnails([image for sample in samples for image in sample.images])

    preset = systems["scoring"].iloc[0]["preset"]
    texts: list[dict[str, Any]] = []

    @cache  # decoders often agree, so each text is in the page once
    def text(content: str) -> int:
        ratio = formatting.number(max_trr(PRESETS[preset].tokenize(content)))
        texts.append({"pieces": split_repeats(content, preset), "trr": ratio.text})
        return len(texts) - 1

    def ordered(order: pd.Index) -> dict[str, Any]:
        """The page's samples in an order, and how many of the split's first are among them."""
        found = positions.get_indexer(order)
        return {
            "samples": found[found >= 0].tolist(),
            "complete": int((found >= 0).cumprod().sum()),
        }

    def outputs(key: str, name: str) -> dict[str, Any]:
        rows = read_samples(store, systems, key).loc[positions]
        return {
            "name": name,
            "trial": key,
            "outputs": list(map(text, rows.hypothesis)),
            "candidates": [list(map(text, each or ())) for each in rows.candidates],
            # Worded and ordered here, so that the page agrees with `drgctl samples`.
            "scores": [formatting.number(score).text for score in scores[key][metric][positions]],
            "orders": {sort: ordered(order[key]) for sort, order in orders.items()},
        }

    names = selection.system_names(ranking.systems, ranking.varied)
    data = {
        "metric": selection.title(metric),
        "total": len(split),
        "samples": [
            {
                "id": sample.id,
                "source": sample.source,
                "reference": sample.target,
                "images": [thumbnails[image] for image in sample.images],
            }
            for sample in samples
        ],
        "systems": [outputs(key, names[key]) for key in systems.index],
        "texts": texts,
    }
    left_out = []
    if len(samples) < len(split):
        left_out.append(
            f"The sample browser has {len(samples):,} of {len(split):,} samples: each system's "
            "worst, best and most repetitive, and others evenly spaced; --samples changes that."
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


def _systems(ranking: Ranking) -> pd.DataFrame:
    """Each decoder's best on validation, the baselines, and then the first rows."""
    first = selection.first_of_each(selection.trained(ranking), "decoder")
    if first.empty:
        first = ranking.by_validation(ranking.systems)[:1]
    wanted = first.index.append([ranking.baselines.index, ranking.systems.index]).unique()
    systems = ranking.systems.loc[wanted]
    # An imported system may list the same references under other ids.
    return systems[systems["split_id"] == systems["split_id"].iloc[0]][:SYSTEMS]


def _positions(orders: dict[str, dict[str, pd.Index]], n: int, most: int) -> pd.Index:
    """Half are the systems' worst, a quarter their best or most repetitive, and the rest even."""

    def firsts(*sorts: str) -> Iterable[int]:
        rows = zip(*(order for sort in sorts for order in orders[sort].values()), strict=True)
        return chain.from_iterable(rows)

    chosen = pd.Index(firsts("worst")).unique()[: (most + 1) // 2]
    chosen = chosen.append(pd.Index(firsts("best", "repetitive"))).unique()
    chosen = chosen[: (3 * most + 3) // 4]
    others = pd.RangeIndex(n).difference(chosen)
    count = min(most, n) - len(chosen)
    return chosen.append(others[[i * len(others) // count for i in range(count)]]).sort_values()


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
