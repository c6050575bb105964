"""The options that `sweep`, `submit` and `serve` share."""

from pathlib import Path

import click

from orchestrator.options import together

grid_option = click.option(
    "--grid",
    "paths",
    type=click.Path(path_type=Path),
    multiple=True,
    default=["grid.yaml"],
    show_default=True,
    help="The grid to run. Repeatable.",
)
resource_options = together(
    click.option(
        "--gpus",
        type=click.IntRange(min=0),
        metavar="N",
        help="How many GPUs to use; 0 for none. Default: all that are visible.",
    ),
    click.option(
        "--gpus-per-trial",
        type=float,
        metavar="SHARE",
        help="A trial's share of one GPU and of its memory. Default: 1 if there are GPUs.",
    ),
    click.option(
        "--cpus-per-trial",
        type=float,
        metavar="N",
        help="A trial's cores: a whole number, or a fraction of one. Default: an even share.",
    ),
    click.option(
        "--storage",
        metavar="PATH",
        help="A folder or s3:// URI for checkpoints and image features. Default: the run folder.",
    ),
    click.option("--address", metavar="RAY", help="Join the Ray cluster at HOST:PORT, or `auto`."),
    click.option(
        "--dashboard/--no-dashboard",
        default=True,
        help="Whether a local Ray serves its dashboard. It does by default.",
    ),
    click.option(
        "--tensorboard",
        type=click.Path(file_okay=False),
        metavar="FOLDER",
        help="Also write each trial's settings and numbers here, for TensorBoard.",
    ),
)
