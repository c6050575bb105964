"""drgctl doctor"""

from pathlib import Path

import click

from drg.errors import DrgError
from orchestrator import options
from orchestrator.output import for_terminal, print_records


@click.command()
@options.format_option
def command(style: str) -> None:
    """Check this machine, and prove its GPUs against the CPU.

    Reports PyTorch's build, the driver, each GPU, the C compiler, Java and free space, with a
    remedy for each problem. Each GPU then trains and decodes two tiny models.
    """
    from drg.doctor import examine

    checks = []
    for check in examine(Path("drg-runs")):
        checks.append(check)
        if style == "table":
            print(for_terminal(f"{check.status:<8} {check.name}: {check.detail}"), flush=True)
            if check.remedy:
                print(for_terminal(f"{'':<8} Remedy: {check.remedy}"))
    if style != "table":
        print_records([check._asdict() for check in checks], style)
    if failed := [check.name for check in checks if check.failed]:
        raise DrgError(f"these checks failed: {'; '.join(failed)}")
