"""Writing reports for new inputs with a stored trial."""

import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from drg.data import FileOptions, Sample, read_inputs
from drg.errors import SettingError
from orchestrator.output import note
from orchestrator.results.trained import TrialModel

# Inputs are decoded in parts that double in size, so that the first rows come soon.
_FIRST_PART = 32
_LARGEST_PART = {"cpu": 1024, "cuda": 16384}
_QUIET_SECONDS = 5


def generate(
    trial: TrialModel,
    path: Path,
    options: FileOptions,
    *,
    source_column: Sequence[str] = (),
    image_column: Sequence[str] = (),
    id_column: str | None = None,
    images: Path | None = None,
) -> Iterator[tuple[str, str]]:
    """Each input's id and output, in the file's order, as they are finished."""
    reads = trial.model.reads
    unused: dict[str, object] = {} if reads.text else {"source": source_column}
    unused |= {} if reads.images else {"image": image_column, "images": images}
    for key in filter(unused.get, unused):
        raise SettingError(key, f"has no effect: this trial's model reads {reads}")
    inputs = read_inputs(
        path,
        options,
        reads=reads,
        source_columns=source_column,
        image_columns=image_column,
        id_column=id_column,
        images=images,
        grid=trial.columns,
    )
    options.refuse_unused({inputs.kind})
    note(inputs.summary)
    with trial.folder() as checkpoint:
        yield from _outputs(trial, checkpoint, inputs.samples)


def _outputs(
    trial: TrialModel, checkpoint: Path, samples: Sequence[Sample]
) -> Iterator[tuple[str, str]]:
    from drg.generator import load
    from drg.hardware import default_device

    note(f"Writing {len(samples):,} reports with {trial.decode.name}.")
    generator = load(checkpoint)
    done, cut, size, said = 0, 0, _FIRST_PART, -math.inf
    while part := samples[done : done + size]:
        generation = generator.run(part, trial.decode)
        yield from zip((sample.id for sample in part), generation.outputs, strict=True)
        done, cut = done + len(part), cut + generation.truncated
        size = min(2 * size, _LARGEST_PART.get(default_device().type, _LARGEST_PART["cpu"]))
        if done < len(samples) and time.monotonic() - said > _QUIET_SECONDS:
            note(f"Wrote {done:,} of {len(samples):,}.")
            said = time.monotonic()
    if cut:
        limit = trial.model.limits.source
        note(f"{cut:,} of the inputs were cut to the {limit} tokens that are read.")
