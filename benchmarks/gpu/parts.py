"""The parts, most important first. Only the process that runs one imports torch."""

import json
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from benchmarks.grids import ROOT, read_grid

if TYPE_CHECKING:
    from benchmarks.bench import Bench

BEST = "grids/gaiic-best.yaml"
Answer = dict[str, Any]  # for the JSON file; "ok" is false if a check failed


class Part(NamedTuple):
    run: Callable[["Bench", "Setup"], Answer]
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Setup:
    folder: Path
    gaiic: Path | None
    scale: float

    @property
    def baselines(self) -> Path:
        return self.folder / "baselines"

    @property
    def work(self) -> Path:
        """Runs on other data or at another scale share nothing."""
        return self.folder / f"{'gaiic' if self.gaiic else 'synthetic'}-{self.scale:g}"

    @property
    def results(self) -> Path:
        return self.work / "results"

    def record(self) -> dict[str, Any]:
        path = self.results / "gpu-check.json"
        saved = json.loads(path.read_bytes()) if path.exists() else {"hardware": {}, "parts": {}}
        parts = {name: saved["parts"].get(name, {"status": "unfinished"}) for name in PARTS}
        data = "gaiic" if self.gaiic else "synthetic"
        return saved | {"data": data, "scale": self.scale, "parts": parts}

    def save(self, record: dict[str, Any]) -> None:
        (self.results / "gpu-check.json").write_text(json.dumps(record, indent=1))

    def run(self, part: Part) -> Answer:
        from torch.nn.attention import sdpa_kernel

        from benchmarks.bench import Bench
        from drg import graphs
        from drg.data import DataSettings, load
        from drg.hardware import describe, keep_freed_memory
        from drg.models.kernels import ATTENTION_KERNELS

        keep_freed_memory()
        data = {"format": "synthetic"}
        if self.gaiic:
            files = (self.gaiic / f"{name}.csv" for name in ("train", "val", "test", "unlabelled"))
            data = {"format": "gaiic"} | {file.stem: str(file) for file in files if file.exists()}
        repeats = 3 if self.scale >= 1 else 1
        bench = Bench(load(DataSettings.build(data)), self.work, repeats, False, self.scale)
        with sdpa_kernel(ATTENTION_KERNELS), ExitStack() as stack:
            if bench.device.type != "cuda" and part.run is not _doctor:
                stack.enter_context(graphs.using(graphs.Eager))  # a rehearsal, in a GPU's shapes
            answer = part.run(bench, self)
        ok = answer.get("ok", True) and not graphs.failures()
        return answer | {"ok": ok, "failed_captures": graphs.failures(), "hardware": describe()}


def _doctor(bench: "Bench", setup: Setup) -> Answer:
    from drg import graphs
    from drg.doctor import examine
    from drg.doctor.proof import prove

    checks = list(examine(setup.folder))
    if bench.device.type != "cuda":
        checks += prove([bench.device], graphs.Eager)
    return {"ok": not any(c.failed for c in checks), "checks": [c._asdict() for c in checks]}


def _tests(bench: "Bench", setup: Setup) -> Answer:
    # The other files may import what this machine lacks.
    files = sorted((ROOT / "tests/drg").rglob("test_*.py"))
    files = [file for file in files if "mark.cuda" in file.read_text(encoding="utf-8")]
    command = [sys.executable, "-m", "pytest", "-q", "-rf", "--tb=short", "-m", "cuda", *files]
    ended = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    print(ended.stdout)
    lines = ended.stdout.splitlines()
    failures = [line for line in lines if line.startswith(("FAILED", "ERROR"))]
    return {"ok": not ended.returncode, "summary": lines[-1:], "failures": failures}


def _case(name: str, bench: "Bench", setup: Setup) -> Answer:
    rows = [row.record() for row in resolve_name(f"benchmarks.cases.{name}")(bench)]
    return {"ok": all(row["agrees"] for row in rows), "rows": rows}


def _study(beta: float, bench: "Bench", setup: Setup) -> Answer:
    from benchmarks.cases.study import Study

    return Study.of(bench).ours(beta, setup.work / "study")


def _study_total(bench: "Bench", setup: Setup) -> Answer:
    from benchmarks.cases.study import Study

    parts = setup.record()["parts"]
    if left := [name for name in _STUDY if parts[name]["status"] != "ok"]:
        return {"ok": False, "error": f"first run {', '.join(left)}"}
    seconds = sum(parts[name]["work_seconds"] for name in _STUDY)
    return {"rows": [Study.of(bench).row(seconds, setup.work / "study").record()]}


def _best(function: str, *arguments: int) -> Part:
    def run(bench: "Bench", setup: Setup) -> Answer:
        answer: Answer = resolve_name(f"benchmarks.gpu.best:{function}")(bench, setup, *arguments)
        return answer

    return Part(run)


def _best_parts() -> dict[str, Part]:
    parts = {}
    for number, (model, train) in enumerate(read_grid(BEST).recipes):
        name = f"best-{model['layers']}-layers"
        parts |= {
            f"{name}-{seed}": _best("member", number, seed) for seed in range(train["ensemble"])
        }
        parts[f"{name}-decode"] = _best("ensemble", number)
    return parts


_OLD = ("transformers 4.46",)
_STUDY = {f"study-{tenths / 10}": Part(partial(_study, tenths / 10)) for tenths in range(11)}
PARTS = {
    "doctor": Part(_doctor),
    "tests": Part(_tests),
    "training": Part(partial(_case, "training:training")),
    "plain": Part(partial(_case, "decoding:plain")),
    "contrastive-paper": Part(partial(_case, "decoding:contrastive_paper"), _OLD),
    "contrastive-small": Part(partial(_case, "decoding:contrastive_small"), _OLD),
    "diverse": Part(partial(_case, "decoding:diverse")),
    "half-precision": Part(partial(_case, "decoding:half_precision")),
    "one-at-a-time": Part(partial(_case, "interfaces:one_at_a_time")),
    "scst": Part(partial(_case, "images:scst"), ("pycocoevalcap",)),
    **_STUDY,
    "study-total": Part(_study_total, _OLD),
    **_best_parts(),
}
