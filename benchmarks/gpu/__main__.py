"""Test and measure drgctl on this machine's GPU. Run it again to go on where it stopped."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from benchmarks.gpu import offline
from benchmarks.gpu.parts import PARTS, Setup
from benchmarks.grids import ROOT

_PART_SECONDS = 570
_UNFINISHED = 3  # the exit code while parts are left


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/gpu-check", description=__doc__)
    option = parser.add_argument
    option("parts", nargs="*", metavar="PART", help="names or patterns; default: all not yet ok")
    option("--list", action="store_true", help="print the parts")
    option("--gaiic", type=Path, help="the folder of GAIIC's files; default: synthetic reports")
    option("--minutes", type=float, help="stop after this long")
    option("--scale", type=float, default=1.0, help="multiplies the size of every input")
    option("--folder", type=Path, default=ROOT / "build/gpu-check", help="for work in progress")
    option("--out", type=Path, help="for the results; default: FOLDER/results")
    option("--fetch", action="store_true", help="download the baselines")
    option("--inside", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for pattern in arguments.parts:
        if not any(fnmatch(name, pattern) for name in PARTS):
            parser.error(f"there is no part {pattern}; --list names them")
    if arguments.gaiic and not (arguments.gaiic / "train.csv").exists():
        parser.error(f"{arguments.gaiic} has no train.csv")
    return arguments


def _run(name: str, setup: Setup, seconds: float) -> dict[str, Any]:
    """In a process of its own, since a CUDA error spoils the process that meets it."""
    if missing := offline.missing(PARTS[name].needs, setup.baselines):
        return {"status": "skipped", "error": f"it needs {missing}; see --fetch"}
    answer, log = setup.work / "answer.json", setup.results / "gpu-check.log"
    answer.unlink(missing_ok=True)
    command = [sys.executable, "-m", "benchmarks.gpu", *sys.argv[1:], "--inside", name]
    with log.open("a") as output:
        print(f"\n== {name}", file=output, flush=True)
        variables = offline.environment(setup.baselines)
        process = subprocess.Popen(
            command, env=variables, stdout=output, stderr=output, start_new_session=True
        )
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            return {"status": "unfinished" if seconds < _PART_SECONDS else "too slow"}
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    if process.returncode:
        return {"status": "failed", "error": log.read_text(errors="replace")[-1000:]}
    found: dict[str, Any] = json.loads(answer.read_bytes())
    return {"status": "ok" if found.pop("ok", True) else "failed", **found}


def main() -> int:
    arguments = _arguments()
    gaiic = arguments.gaiic and arguments.gaiic.resolve()
    setup = Setup(arguments.folder.resolve(), gaiic, arguments.scale)
    if arguments.list:
        print(*PARTS, sep="\n")
        return 0
    if arguments.fetch:
        offline.fetch(setup.baselines)
        return 0
    if arguments.inside:
        (setup.work / "answer.json").write_text(json.dumps(setup.run(PARTS[arguments.inside])))
        return 0

    setup.results.mkdir(parents=True, exist_ok=True)
    out, record = arguments.out or arguments.folder / "results", setup.record()
    patterns, parts = arguments.parts, record["parts"]
    chosen = [name for name in PARTS if any(fnmatch(name, one) for one in patterns or ["*"])]
    deadline = time.monotonic() + 60 * (arguments.minutes or float("inf"))
    for name in chosen:
        started = time.monotonic()
        if started >= deadline or (parts[name]["status"] == "ok" and name not in patterns):
            continue
        parts[name] = _run(name, setup, min(_PART_SECONDS, deadline - started))
        parts[name]["seconds"] = round(time.monotonic() - started, 1)
        record["hardware"] = parts[name].pop("hardware", record["hardware"])
        setup.save(record)
        shutil.copytree(setup.results, out, dirs_exist_ok=True)
        print(f"{parts[name]['status']:<10} {name} ({parts[name]['seconds']:.0f} s)", flush=True)
    statuses = {parts[name]["status"] for name in chosen}
    print(f"The results are in {out}.", "Run it again for the rest." * ("unfinished" in statuses))
    return 1 if statuses & {"failed", "too slow"} else _UNFINISHED * ("unfinished" in statuses)


if __name__ == "__main__":
    sys.exit(main())
