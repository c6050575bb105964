"""Options that several commands share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import click

import drg.data
from drg.errors import InputError, SettingError
from orchestrator.output import STYLES

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def names(_: click.Context, __: click.Parameter, lists: Iterable[str]) -> list[str]:
    """Read an option that may be repeated, or hold names between commas."""
    return [name.strip() for each in lists for name in each.split(",")]


db_option = click.option(
    "--db",
    envvar="DRG_DB",
    show_envvar=True,
    metavar="URL",
    help="The store: a SQLite file, or a sqlite:// or postgresql:// URL. "
    "Default: drg-runs/store.db.",
)
format_option = click.option(
    "--format",
    "style",
    type=click.Choice(STYLES),
    default="table",
    show_default=True,
    help="How rows are printed.",
)
plugin_option = click.option(
    "--plugin",
    multiple=True,
    metavar="FILE",
    expose_value=False,
    callback=lambda _, __, files: drg.load_plugins(files),
    help="A Python file with components of your own. Repeatable; also read from DRG_PLUGINS.",
)
sweep_option = click.option("--sweep", metavar="NAME", help="The sweep. Default: the latest.")
metric_option = click.option(
    "--metric",
    metavar="NAME",
    help="The metric that ranks. Default: the grid's.",
)
split_option = click.option(
    "--split",
    metavar="NAME",
    default="test",
    show_default=True,
    help="test, val, or an external set's name.",
)
slice_option = click.option(
    "--slice",
    metavar="NAME[=VALUE]",
    help="Score a part of the split: normal, abnormal, or by a column of data.slices.",
)
where_option = click.option(
    "--where",
    multiple=True,
    metavar="KEY=VALUE",
    callback=lambda _, __, conditions: _parse_where(conditions),
    help="Keep trials with this setting, such as beta=0.6 or decoder=cs,dcs. Repeatable.",
)
best_per_option = click.option(
    "--best-per",
    multiple=True,
    metavar="KEYS",
    callback=names,
    help="For each value of these settings, keep only the row that is best on validation.",
)
signature_option = click.option(
    "--signature",
    metavar="TEXT",
    help="Use the scores whose signature contains TEXT, such as r2gen. Default: the grid's.",
)


def _parse_where(conditions: Iterable[str]) -> object:
    from orchestrator.settings import parse_where  # which `status` and --help can do without

    return parse_where(conditions)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Callable[..., None]], Any]:
    return lambda command: reduce(lambda done, add: add(done), reversed(decorators), command)


table_options = together(
    click.option("--encoding", default="utf-8", show_default=True, help="The text encoding."),
    click.option("--delimiter", metavar="CHAR", help="The separator. Default: the header's."),
    click.option("--sheet", metavar="NAME", help="The sheet, in a workbook that has several."),
)
scoring_options = together(
    click.option(
        "--preset", metavar="NAME", help="A scoring convention, such as r2gen or rouge-score."
    ),
    click.option(
        "--cut-references",
        is_flag=True,
        help="Shorten references and hide their rare words, as R2Gen does. Needs --train.",
    ),
    click.option("--train", type=FILE, help="The training reports, for --cut-references."),
    click.option("--meteor/--no-meteor", default=True, help="Whether to start Java for METEOR."),
)


def file_options(given: dict[str, Any]) -> drg.data.FileOptions:
    """Take the values of `table_options` out of a command's."""
    return drg.data.FileOptions(*map(given.pop, ("encoding", "delimiter", "sheet")))


@contextmanager
def blaming_options() -> Iterator[None]:
    """Reword an error about a grid's setting as one about the running command's option."""
    try:
        yield
    except SettingError as error:
        key = error.key.rpartition(".")[2]
        params = click.get_current_context().command.params
        names = {
            p.name: p.opts[0] if isinstance(p, click.Option) else p.name.upper()
            for p in params
            if p.name
        }
        name = names.get(key) or names.get(f"{key}_column") or key
        problem = error.problem.replace("score.preset", "--preset")
        remedy = "; add --train" if problem.endswith("the training reports") else ""
        raise InputError(f"{name} {problem}{remedy}") from None
