"""The `drgctl` command."""

import atexit
import gc
import io
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from drg import __version__
from drg.errors import DrgError, InputError
from orchestrator import commands
from orchestrator.output import note

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class Commands(click.Group):
    """Imports only the command that is run, and turns expected failures into exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(commands.__path__)
        return sorted(module.name.replace("_", "-") for module in modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        command.name = cmd_name
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Refuse an option that is given twice, of which Click would keep the last."""
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            own = click.Context(command, ctx, name)
            _, _, given = command.make_parser(own).parse_args(list(rest))
            for option in given:
                if not option.multiple and given.count(option) > 1:
                    problem = f"{option.opts[0]} is given more than once; keep one"
                    raise click.UsageError(problem, own)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # as after `| head`; Click ends quietly
        except click.ClickException, click.exceptions.Exit:
            raise
        except DrgError as error:
            note(f"Error: {error}")
            ctx.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
        except Exception as error:
            from workers.failures import plugin_traceback

            if not (account := plugin_traceback(error)) and not isinstance(error, OSError):
                raise
            note(f"Error: {account or error}")
            ctx.exit(FAILED)
        except KeyboardInterrupt:
            note("Interrupted.")
            ctx.exit(INTERRUPTED)


@click.group("drgctl", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="drgctl")
def main() -> None:
    """Train, decode, score and compare radiology report generators."""
    # A file that results are piped into must hold any report, whatever the locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # Otherwise Python spends a fifth of a short command tidying up memory as it exits.
    atexit.register(gc.freeze)
