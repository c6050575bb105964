"""Fills stores with made-up systems of a chosen quality, so that tests need no training."""

import hashlib
import json
import random

from click.testing import CliRunner

from drg.data.samples import Sample
from drg.metrics import References, ScoreSettings
from drg.training.records import Progress, TrainingResult
from orchestrator.cli import main
from orchestrator.store.records import (
    NewModel,
    NewSweep,
    NewTrial,
    SplitResult,
    TrialResult,
)
from orchestrator.store.sweep_writer import SweepWriter
from orchestrator.sweep.rescoring import score_here
from orchestrator.sweep.scoring import ScoreStore
from workers.jobs.score import Score, Scores

SCORING = ScoreSettings(meteor=False)
WORDS = [f"w{i}" for i in range(200)]
TRAINED = TrainingResult(
    [Progress(1, 2, 1, 3.0, {"ce": 3.0}), Progress(2, 2, 1, 2.0, {"ce": 2.0})],
    seconds=1.5,
    parameters=1000,
    device="cpu",
    precision="float32",
)


def drgctl(db, *arguments, exit_code=0):
    result = CliRunner().invoke(
        main, list(map(str, arguments)), env={"DRG_DB": db}, catch_exceptions=False
    )
    assert result.exit_code == exit_code, result.output
    return result


def rows(db, *arguments):
    return json.loads(drgctl(db, *arguments, "--format", "json").stdout)


def _id(*content):
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def samples(split, n=40):
    draw = random.Random(split)
    return [
        Sample(f"{split}{i}", f"source {i}", " ".join(draw.choices(WORDS, k=12)), f"p{i // 2}")
        for i in range(n)
    ]


SPLITS = {"val": samples("val"), "test": samples("test")}


def model(beta=0.0, seed=0, **train):
    settings = {"model": {"width": 32}, "train": {"beta": beta, "seed": seed, **train}}
    return NewModel(_id(settings), settings)


def trial(of, decoder="gs", **settings):
    return NewTrial(_id(of.id, decoder, settings), {"decoder": decoder, **settings}, of.id)


def baseline(name="nearest"):
    return NewTrial(_id(name), {"decoder": name}, kind="baseline")


def noisy(split, quality, seed):
    """The references, each word kept with the probability `quality`."""
    draw = random.Random(seed)
    return [
        " ".join(w if draw.random() < quality else draw.choice(WORDS) for w in s.target.split())
        for s in split
    ]


def result(writer, outputs, splits=SPLITS, score=SCORING, weights="w", candidates=None):
    parts = {}
    for name, split in splits.items():
        split_id = writer.add_split(split, [i % 4 == 0 for i in range(len(split))])
        scores = Scores.of(References([s.target for s in split], score), outputs[name])
        parts[name] = SplitResult(split_id, outputs[name], scores, candidates)
    return TrialResult(parts, weights=weights, seconds=0.5, environment={"torch": "2.11"})


def rescore(store, trial_id, settings):
    """True if the trial lacked a score under these settings."""
    return bool(score_here(ScoreStore(store), Score.all_of([trial_id], settings)))


def fill(store, name, models, systems, splits=SPLITS, score=SCORING):
    """`systems` pairs each trial with its quality or its outputs, for all splits or by split."""
    with SweepWriter(store) as writer:
        writer.plan(NewSweep(name, f"name: {name}\n", score, models, [t for t, _ in systems]))
        for each in models:
            writer.finish_model(
                each.id,
                checkpoint=str(store.folder / "models" / each.id),
                weights="w",
                result=TRAINED,
                environment={"torch": "2.11"},
            )
        for each, given in systems:
            outputs = {}
            for key, split in splits.items():
                how = given[key] if isinstance(given, dict) else given
                outputs[key] = how if isinstance(how, list) else noisy(split, how, each.id + key)
            writer.finish_trial(each.id, result(writer, outputs, splits, score))
