"""Made-up sweeps whose right figures are known."""

import re
from dataclasses import replace
from html import unescape

from drg.data.samples import Sample
from drg.training.records import Progress
from orchestrator.results.leaderboard import leaderboard
from orchestrator.results.trials import Query
from orchestrator.store.records import NewSweep
from orchestrator.store.sweep_writer import SweepWriter
from tests.orchestrator.store.filling import (
    SCORING,
    TRAINED,
    baseline,
    fill,
    model,
    noisy,
    result,
    samples,
    trial,
)

MARKUP = '</script><img src=x onerror="document.title=1"><!-- {{ 7*7 }} $x^$ [a]'
SECRET = Sample(
    f"MRN-4711 {MARKUP}", f"Private source {MARKUP}", f"Private report {MARKUP}", "P-77"
)
SPLITS = {"val": samples("val"), "test": [SECRET, *samples("test")[1:]]}
KEPT, DROPPED = f"Private effusion, left Effusion {MARKUP}", "left left left base"

PLAIN, MIXED = model(0.0), model(0.6)
# Validation prefers the smaller ρ, and the test split the larger.
CHOSEN, LUCKY = trial(MIXED, "dcs", rho=0.01), trial(MIXED, "dcs", rho=0.1)


def fill_paper(store, name="paper"):
    others = [
        (trial(PLAIN, "dcs", rho=0.01), 0.5),
        (trial(PLAIN), 0.4),
        (trial(MIXED), 0.2),
        (baseline(), 0.3),
        (baseline("constant"), ["w1 w2"] * 40),
    ]
    fill(store, name, [PLAIN, MIXED], others, SPLITS)
    with SweepWriter(store) as writer:
        trials = [CHOSEN, LUCKY, *(each for each, _ in others)]
        writer.plan(NewSweep(name, "name: paper", SCORING, [PLAIN, MIXED], trials))
        for each, val, test, forks in ((CHOSEN, 0.9, 0.7, 10), (LUCKY, 0.6, 0.9, 30)):
            outputs = {
                "val": noisy(SPLITS["val"], val, 1),
                "test": [KEPT, *noisy(SPLITS["test"], test, 2)[1:]],
            }
            candidates = [[DROPPED] * (i < forks) + [t] for i, t in enumerate(outputs["test"])]
            writer.finish_trial(each.id, result(writer, outputs, SPLITS, candidates=candidates))


def fill_training(store, results, models, scored, details=None):
    """`results` has, by model, those that differ from `TRAINED`; `details` are the decoding's."""
    with SweepWriter(store) as writer:
        writer.plan(NewSweep("s", "", SCORING, models, list(map(trial, scored))))
        for each in models:
            trained = results.get(each.id, TRAINED)
            writer.finish_model(
                each.id, checkpoint="/m", weights="w", result=trained, environment={}
            )
        for each in scored:
            outputs = {name: noisy(split, 0.5, each.id) for name, split in SPLITS.items()}
            done = replace(
                result(writer, outputs, SPLITS), details=(details or {}).get(each.id, {})
            )
            writer.finish_trial(trial(each).id, done)


def fill_scst(store):
    base = model()
    tuned = replace(model(scst_epochs=2), base_id=base.id)
    rewards = [Progress(step, 8, step // 4, 0.0, {"reward": step / 10}) for step in (4, 8)]
    fill_training(store, {tuned.id: replace(TRAINED, curve=rewards)}, [base, tuned], [tuned])


def ranking(store, **query):
    (only,) = leaderboard(store, Query(**query)).rankings
    return only


def table_rows(html, section):
    """The first table of a section, as a mapping for each row."""
    table = html.split(f'<section id="{section}"')[1].split("</table>")[0]
    head, *body = (
        [
            " ".join(unescape(re.sub("<[^>]*>", "", cell)).split())
            for cell in re.findall(r"(?s)<t[hd]\b[^>]*>(.*?)</t[hd]>", row)
        ]
        for row in table.split("<tr")[1:]
    )
    return [dict(zip(head, row, strict=True)) for row in body]
