"""Run benchmark cases: a table goes to the terminal, and JSON to standard output."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console
from rich.table import Table
from torch.nn.attention import sdpa_kernel

from benchmarks.bench import Bench
from benchmarks.cases import (
    clinical,
    ctranslate,
    decoding,
    images,
    interfaces,
    language_models,
    metrics,
    recipe,
    study,
    training,
)
from benchmarks.measure import Row, Timing
from drg.data import DataSettings, load
from drg.hardware import describe
from drg.models.kernels import ATTENTION_KERNELS

CASES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    case.__name__.replace("_", "-"): case
    for case in (
        decoding.contrastive_paper,
        decoding.contrastive_small,
        decoding.diverse,
        decoding.plain,
        decoding.half_precision,
        ctranslate.ctranslate2_small,
        ctranslate.ctranslate2_gpt2,
        ctranslate.ctranslate2_bart,
        ctranslate.ctranslate2_single,
        training.training,
        language_models.lora,
        language_models.few_shot,
        recipe.recipe,
        metrics.metrics,
        clinical.findings,
        clinical.bertscore,
        images.scst,
        study.study,
        interfaces.start_up,
        interfaces.one_at_a_time,
        interfaces.long_sources,
        interfaces.pretrained,
        interfaces.growth,
        interfaces.retrieval,
    )
}


def _arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:18} {case.__doc__}" for name, case in CASES.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"cases:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    option = parser.add_argument
    option("cases", nargs="*", metavar="CASE", help="default: all")
    option(
        "--data", type=json.loads, default={"format": "synthetic"}, help="a grid's `data`, as JSON"
    )
    option("--repeats", type=int, default=3)
    option("--scale", type=float, default=1.0, help="multiplies the size of every input")
    option("--no-compile", action="store_true", help="skip the torch.compile baseline")
    option("--against", type=Path, help="another checkout of drgctl, for the case recipe")
    option("--folder", type=Path, default=Path("build/benchmarks"), help="for what runs share")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}; choose from {', '.join(CASES)}")
    return arguments


def _cell(timing: Timing | None) -> str:
    if timing is None:
        return ""
    spread = f"{min(timing.seconds):.3g}–{max(timing.seconds):.3g}"
    return f"{timing.median:.3g} s ({spread})\n{timing.peak_bytes / 2**30:.1f} GiB"


def main() -> None:
    arguments = _arguments()
    data = load(DataSettings.build(arguments.data))
    bench = Bench(
        data,
        arguments.folder.resolve(),
        arguments.repeats,
        not arguments.no_compile,
        arguments.scale,
        arguments.against and arguments.against.resolve(),
    )
    console, hardware = Console(stderr=True, markup=False), describe()
    caption = ", ".join(f"{name} {value}" for name, value in hardware.items())
    table = Table("Work", "Ours", "Baseline", "Against", "Ratio", "Check", caption=caption)
    records = []
    for name in arguments.cases or CASES:
        # The baselines get the same attention kernels as drg.
        with sdpa_kernel(ATTENTION_KERNELS):
            rows = list(CASES[name](bench))
        for row in rows:
            ratio = "" if row.ratio is None else f"{row.ratio:.2f}×"
            note = row.note if row.agrees else f"DISAGREES: {row.note}"
            console.print(f"{row.work}: {row.ours.median:.3g} s {ratio} {note}", soft_wrap=True)
            table.add_row(row.work, _cell(row.ours), _cell(row.baseline), row.against, ratio, note)
            records.append(row.record())
    console.print(table)
    print(json.dumps({"hardware": hardware, "data": arguments.data, "rows": records}, indent=1))
    sys.exit(not all(record["agrees"] for record in records))


if __name__ == "__main__":
    main()
