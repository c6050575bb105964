"""The recipe of grids/gaiic-best.yaml through drg alone: each member, and then their ensemble."""

import csv
from collections.abc import Sequence
from pathlib import Path

import drg
from benchmarks.bench import Bench
from benchmarks.cases.metrics import fast_scores
from benchmarks.gpu.parts import BEST, Answer, Setup
from benchmarks.grids import read_grid
from drg.data import Sample
from drg.decoding import Decoder
from drg.settings import Recipe
from drg.training.run import combine, train


def _recipe(bench: Bench, number: int) -> Recipe:
    model, settings = read_grid(BEST).recipes[number]
    epochs = {
        key: max(1, round(settings[key] * bench.scale)) for key in ("epochs", "denoise_epochs")
    }
    return Recipe.build(model, settings | epochs)


def _some(bench: Bench, samples: Sequence[Sample]) -> Sequence[Sample]:
    return samples[: bench.size(len(samples))]


def _folder(setup: Setup, number: int, name: object) -> Path:
    return setup.work / "best" / f"{number}-{name}"


def member(bench: Bench, setup: Setup, number: int, seed: int) -> Answer:
    """A training that is cut short goes on from its last epoch."""
    data, folder = bench.data, _folder(setup, number, seed)
    folder.parent.mkdir(exist_ok=True)
    state = folder.with_suffix(".state")
    result = train(
        _recipe(bench, number).members()[seed],
        _some(bench, data.train),
        folder,
        validation=_some(bench, data.val),
        unlabelled=_some(bench, data.unlabelled),
        state=state,
    )
    state.unlink(missing_ok=True)
    scores = [point.parts["validation"] for point in result.curve if "validation" in point.parts]
    return {"work_seconds": result.seconds, "steps": result.curve[-1].steps, "validation": scores}


def ensemble(bench: Bench, setup: Setup, number: int) -> Answer:
    """Every decoder's scores, with its outputs in a CSV file."""
    recipe, (model, _) = _recipe(bench, number), read_grid(BEST).recipes[number]
    members = [_folder(setup, number, seed) for seed in range(recipe.train.ensemble)]
    if not all((folder / "drg.json").exists() for folder in members):
        return {"ok": False, "error": "first train its members"}
    combine(recipe, members, folder := _folder(setup, number, "ensemble"))
    generator, trials = drg.load(folder), []
    path = setup.results / f"best-{model['layers']}-layers.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["trial", "split", "id", "output"])
        for trial, decode in enumerate(read_grid(BEST).decodes):
            trials.append({"trial": trial, "decode": decode})
            for split, samples in bench.data.splits.items():
                samples = _some(bench, samples)
                done = generator.run(samples, Decoder.build(decode))
                scores = fast_scores(done.outputs, [sample.target for sample in samples])
                trials[-1][split] = {"seconds": done.seconds, **scores}
                pairs = zip(samples, done.outputs, strict=True)
                writer.writerows((trial, split, sample.id, text) for sample, text in pairs)
    return {"outputs": path.name, "trials": trials}
