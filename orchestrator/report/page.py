"""Putting the page together, and saving it."""

import base64
import hashlib
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from drg import __version__
from drg.errors import InputError
from orchestrator.output import note
from orchestrator.report import charts, selection, tables
from orchestrator.report.browser import browser
from orchestrator.report.decoders import compare_decoders
from orchestrator.report.drawing import Drawing, draw
from orchestrator.report.findings import findings
from orchestrator.report.losses import losses
from orchestrator.report.search import search
from orchestrator.results import formatting
from orchestrator.results.flags import FLAGS, MARKS
from orchestrator.results.leaderboard import Leaderboard, leaderboard
from orchestrator.results.ranking import ALPHA, Ranking
from orchestrator.results.trials import Query, metrics_of
from orchestrator.settings import all_names, spell_where
from orchestrator.store import Store, queries

SAMPLES = 500


def write_report(
    store: Store,
    query: Query,
    out: Path,
    *,
    figures: Path | None,
    no_text: bool,
    samples: int | None,
) -> None:
    """The page is for its owner alone, and is written whole or not at all."""
    # A slip such as `--out grid.yaml` must not replace that file.
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must end in .html, and {out} does not")
    if no_text and samples:
        raise InputError("--samples has no effect with --no-text")
    html, drawings = _build(store, query, 0 if no_text else samples or SAMPLES)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent) as folder:
            draft = Path(folder, out.name)
            draft.touch(0o600)
            draft.write_text(html, encoding="utf-8")
            draft.replace(out)
        quoted = "It quotes the data; --no-text leaves out patient text, ids and images"
        note(f"Wrote {out}. {'It has no patient text, ids or images' if no_text else quoted}.")
        if figures:
            figures.mkdir(parents=True, exist_ok=True)
            for name, drawing in drawings.items():
                (figures / f"{name}.pdf").write_bytes(drawing.pdf)
                (figures / f"{name}.svg").write_bytes(drawing.svg)
            note(f"Wrote {', '.join(drawings)} to {figures}, as PDF and SVG.")
    except OSError as error:
        raise InputError(f"cannot write {error.filename or out}: {error.strerror}") from None


def _build(store: Store, query: Query, samples: int) -> tuple[str, dict[str, Drawing]]:
    """With `samples` at 0, no sample's text, id or image is in the page."""
    board = leaderboard(store, query)
    if not board.rankings:
        name = board.sweep.name
        raise InputError(f"the sweep {name} has no finished trials; see `drgctl status`")
    rankings = [each.with_baselines() for each in board.rankings]
    ranking = max(rankings, key=lambda each: len(selection.trained(each)))
    decoders = compare_decoders(store, ranking)
    wanted = {
        "scores": charts.scores(ranking),
        "findings": findings(store, ranking),
        "beta": charts.beta(store, ranking),
        "rho": charts.rho(store, ranking, decoders),
        "repetition": charts.repetition(ranking),
        "search": search(store, board.sweep),
        "loss": losses(store, ranking),
    }
    figures = {name: draw(chart) for name, chart in wanted.items() if chart}
    shown = browser(store, ranking, samples) if samples else None

    left_out = _left_out(board, rankings)
    if decoders and decoders.left_out:
        left_out.append(
            f"The table of decoders leaves out {decoders.left_out:,} of their settings."
        )
    left_out += shown.left_out if shown else []
    for line in left_out:
        note(line)
    html = _render(
        board=board,
        ranking=ranking,
        rankings=rankings,
        headline=_headline(ranking),
        trial_ids=queries.trial_ids(store),
        decoders=decoders if decoders and len(decoders.systems) > 1 else None,
        figures=figures,
        browser=shown,
        left_out=left_out,
    )
    return html, figures


def _headline(ranking: Ranking) -> dict[str, Any]:
    """The best on validation, baselines aside, and its test against the strongest baseline."""
    systems = ranking.systems
    best = ranking.choose(systems[systems["kind"] != "baseline"])
    baseline = next(iter(ranking.baselines.index), None)
    test = best and baseline and ranking.draws.test(systems["members"][best], [baseline])
    verdict = "Not significantly different"
    if test and test.p < ALPHA:
        merit = ranking.merit(systems)
        verdict = f"Significantly {'better' if merit[best] > merit[baseline] else 'worse'}"
    return {"best": best, "baseline": baseline, "test": test, "verdict": verdict}


def _left_out(board: Leaderboard, rankings: list[Ranking]) -> list[str]:
    notes = [
        f"The leaderboard has {shown:,} of {len(each.systems):,} rows; "
        "`drgctl leaderboard` prints them all."
        for each in rankings
        if (shown := len(selection.leading(each, tables.ROWS))) < len(each.systems)
    ]
    if len(rankings) > 1:
        notes.append("Figures and samples come from the ranking with the most trained systems.")
    return notes + board.notes


def _render(**content: object) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters |= {
        "base64": _base64,
        "sha256": lambda text: _base64(hashlib.sha256(text.encode()).digest()),
        "commas": "{:,}".format,
    }
    assets = files(__package__) / "assets"
    return environment.get_template("page.html").render(
        style=(assets / "page.css").read_text("utf-8"),
        script="".join((assets / name).read_text("utf-8") for name in ("page.js", "browser.js")),
        version=__version__,
        selection=selection,
        tables=tables,
        formatting=formatting,
        all_names=all_names,
        metrics_of=metrics_of,
        spell_where=spell_where,
        MARKS=MARKS,
        FLAGS=FLAGS,
        **content,
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
