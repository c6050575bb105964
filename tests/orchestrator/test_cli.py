import os
import re
import subprocess
import sys

import click
import pytest

from drg.errors import DrgError, InputError
from orchestrator.cli import main
from orchestrator.output import STYLES
from orchestrator.store import open_store
from tests.orchestrator.store.filling import baseline, drgctl, fill, model, trial

NAMES = main.list_commands(click.Context(main))
TRIAL = trial(model())
READERS = [
    ["leaderboard"],
    ["status"],
    ["sweeps"],
    ["sql", "SELECT * FROM leaderboard"],
    ["samples", TRIAL.id],
    ["compare", TRIAL.id, "nearest"],
]


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    address = str(tmp_path_factory.mktemp("cli") / "store.db")
    with open_store(address, create=True) as store:
        fill(store, "one", [model()], [(TRIAL, 0.5), (baseline(), 0.3)])
    return address


@pytest.mark.parametrize("name", NAMES)
def test_a_command_has_help_and_is_in_the_manual(name, pytestconfig):
    command = main.get_command(click.Context(main), name)
    manual = (pytestconfig.rootpath / "docs" / "commands.md").read_text()
    common, *sections = re.split(r"^## (?=`drgctl )", manual, flags=re.MULTILINE)
    (section,) = [text for text in sections if text.startswith(f"`drgctl {name}`")]
    assert command.help
    for option in command.params:
        if isinstance(option, click.Option):
            assert option.help, option.name
            assert re.search(rf"{max(option.opts, key=len)}(?![\w-])", common + section), (
                option.name
            )


@pytest.mark.parametrize("style", STYLES)
def test_every_reader_prints_every_format(db, style):
    opening = {"json": "[", "markdown": "| ", "latex": r"\begin{tabular}"}.get(style, "")
    for arguments in READERS:
        printed = drgctl(db, *arguments, "--format", style).stdout
        assert printed.startswith(opening)
        assert printed.count("\n") >= 2


def test_results_are_utf_8_in_any_locale(db):
    command = [sys.executable, "-m", "orchestrator", "leaderboard", "--db", db]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "–" in printed.decode()


def test_readers_and_help_import_nothing_heavy(db):
    script = f"""
import sys
from orchestrator.cli import main
main(["--help"], standalone_mode=False)
assert not {{"numpy", "sqlalchemy"}} & sys.modules.keys()
main(["status", "--db", {db!r}], standalone_mode=False)
assert not {{"drg.data.formats", "pandas"}} & sys.modules.keys()
for arguments in {READERS}:
    main([*arguments, "--db", {db!r}], standalone_mode=False)
loaded = {{"alembic", "nltk", "ray", "torch", "transformers"}} & sys.modules.keys()
assert not loaded, loaded
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (InputError("bad"), 2, "Error: bad\n"),
        (DrgError("broke"), 1, "Error: broke\n"),
        (OSError(28, "No space left"), 1, "Error: [Errno 28] No space left\n"),
        (KeyboardInterrupt(), 130, "Interrupted.\n"),
    ],
)
def test_failures_become_exit_codes(error, code, message, monkeypatch):
    def fail(_):
        raise error

    monkeypatch.setattr("orchestrator.store.open_store", fail)
    ended = drgctl(None, "status", exit_code=code)
    assert (ended.stdout, ended.stderr) == ("", message)


@pytest.mark.parametrize("name", NAMES)
def test_no_repeated_option_is_dropped(name):
    command = main.get_command(click.Context(main), name)
    for option in command.params:
        if isinstance(option, click.Option) and not option.multiple:
            once = [option.opts[0]] + ["1"] * (not option.is_flag)
            refusal = drgctl(None, name, *once, *once, exit_code=2).stderr
            assert f"{option.opts[0]} is given more than once" in refusal
