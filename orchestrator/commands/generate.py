"""drgctl generate"""

from pathlib import Path
from typing import Any

import click

from drg.errors import InputError, SettingError
from orchestrator import options
from orchestrator.output import note, print_rows


@click.command()
@click.option("--trial", required=True, metavar="TRIAL", help="The trial's id, or its start.")
@click.option(
    "--input",
    "path",
    required=True,
    type=options.FILE,
    help="A table, a GAIIC file, an annotation.json, or a text file with one input on each line.",
)
@click.option(
    "--source-column",
    "source",
    multiple=True,
    metavar="COLUMN",
    help="The column of text to read. Repeatable. "
    "Default: the grid's, if it named several; else source or findings.",
)
@click.option(
    "--image-column",
    "image",
    multiple=True,
    metavar="COLUMN",
    help="The column of image files, frontal view first. Repeatable. "
    "Default: image, images or image_path.",
)
@click.option(
    "--images",
    type=click.Path(exists=True, file_okay=False),
    help="The folder that image paths start from. Default: the input's.",
)
@click.option(
    "--id-column",
    "id",
    metavar="COLUMN",
    help="The column of ids. Default: id, or the row's number.",
)
@options.table_options
@options.format_option
@options.db_option
def command(trial: str, path: Path, style: str, db: str | None, **reading: Any) -> None:
    """Write reports for new inputs, with a trial's model and decoder.

    The rows keep the input's ids and order.
    """
    from drg.data import read_inputs
    from orchestrator.results.trained import find_trained
    from orchestrator.store import open_store

    with open_store(db) as store:
        trained = find_trained(store, trial)
    reads = "images" if trained.model.reads_images else "text"
    with options.blaming_options():
        for key in ("source",) if trained.model.reads_images else ("image", "images"):
            if reading[key]:
                raise SettingError(key, f"has no effect: this trial's model reads {reads}")
        if trained.model.reads_images:
            reading["images"] = reading["images"] or path.parent
        reading["source"] = reading["source"] or trained.source
        samples = read_inputs(path, **reading)
    if trained.model.reads_images != bool(samples[0].images):
        raise InputError(f"this trial's model reads {reads}, and {path} has none")

    with trained.folder() as checkpoint:
        note(f"Writing {len(samples):,} reports with {trained.decode.decoder}.")
        from drg.generator import load

        generation = load(checkpoint).run(samples, trained.decode)
    ids = [sample.id for sample in samples]
    print_rows(["sample_id", "hypothesis"], zip(ids, generation.outputs, strict=True), style)
    if generation.truncated:
        limit = trained.model.limits.source
        note(
            f"{generation.truncated:,} of the inputs were cut to the {limit} tokens that are read."
        )
