"""One model under each of its decoders: what decoding alone does to repetition."""

from dataclasses import dataclass

import pandas as pd

from orchestrator.report import selection
from orchestrator.results.ranking import Ranking
from orchestrator.results.samples import sample_scores
from orchestrator.results.trials import with_facts
from orchestrator.settings import sort_key, varying
from orchestrator.store import Store, queries

MOST = 40  # each takes a pass over its samples


@dataclass(frozen=True)
class Decoders:
    chosen: str  # the system whose model is shown
    # With `trr_sd` over the samples, the mean number of `candidates`, and `along_rho`: whether
    # it differs from the chosen one in ρ alone.
    systems: pd.DataFrame
    varied: list[str]
    left_out: int


def compare_decoders(store: Store, ranking: Ranking) -> Decoders | None:
    trained = selection.trained(ranking)
    if trained.empty:
        return None
    chosen = selection.setting(trained, "rho").notna().idxmax()  # DCS, if the sweep has it
    models = ranking.trials["model_id"]
    sharing = ranking.trials["system"][models.isin(models[trained["members"][chosen]])]
    systems = trained[trained.index.isin(sharing)]
    settings = systems["settings"]
    varied = varying(list(settings))
    others = settings.map(lambda each: {**each, "rho": None})
    along = pd.Series({k: "rho" in s and others[k] == others[chosen] for k, s in settings.items()})

    def place(key: str) -> tuple[object, ...]:
        return settings[key]["decoder"] != "gs", *sort_key(settings[key], varied)

    kept = sorted(sorted(systems.index, key=lambda k: (not along[k], place(k)))[:MOST], key=place)
    measured = [_measure(store, ranking.members(systems.loc[[key]])) for key in kept]
    columns = pd.DataFrame(measured, kept, ["trr_sd", "candidates"]).assign(along_rho=along)
    return Decoders(
        chosen, with_facts(systems.loc[kept], **columns), varied, len(systems) - len(kept)
    )


def _measure(store: Store, trials: pd.DataFrame) -> tuple[float, float]:
    ratios = pd.concat(sample_scores(store, trials, key)["max_trr"] for key in trials.index)
    stored = (queries.stored_candidates(store, key) for key in trials["evaluation_id"])
    counts = [len(texts) for candidates in stored for texts in candidates if texts]
    return ratios.std(ddof=0), pd.Series(counts, dtype=float).mean()
