"""A saved store of every format must still open and give its results.

When a release changes the format, save one more: python -m tests.orchestrator.store.test_saved
"""

import lzma
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine, func, select

from drg.data.samples import Sample
from orchestrator.store import Store, address, open_store, opening, queries, schema
from tests.orchestrator.store.filling import baseline, drgctl, fill, model, rows, trial
from tests.orchestrator.store.servers import namespace, postgres

SAVED = Path(__file__).with_name("saved")
OUTPUTS, REFERENCES = ["1 2 3 5", "6 7 9 8", "1 2 9"], ["1 2 3 4 5", "6 7 8 9", "1 2 9"]
MODEL = model(beta=0.6)
TRIAL = trial(MODEL, "dcs", rho=0.1)


def test_this_format_is_saved():
    assert (SAVED / f"{schema.REVISION}.db.xz").is_file()


@pytest.mark.parametrize("saved", sorted(SAVED.glob("*.db.xz")), ids=lambda path: path.name)
def test_a_saved_store_gives_its_results(saved, tmp_path):
    (tmp_path / "store.db").write_bytes(lzma.decompress(saved.read_bytes()))
    db = str(tmp_path)
    best, constant = rows(db, "leaderboard")
    assert [best[key] for key in ("beta", "decoder", "rho", "best")] == [0.6, "dcs", 0.1, True]
    assert (best["cider"], constant["distinct"]) == (pytest.approx(4.992240), 1)
    samples = rows(db, "samples", TRIAL.id, "--sort", "input")
    assert [row["hypothesis"] for row in samples] == OUTPUTS
    assert [row["bleu_1"] for row in samples] == pytest.approx([0.778801, 1, 1])
    with open_store(db) as store:
        assert queries.all_models(store)[MODEL.id].checkpoint == f"{db}/models/{MODEL.id}"

    # Today's resamples must pair with the saved ones.
    arguments = ["score", "--no-meteor", "--name", "again"]
    for name, lines in (("hypotheses", OUTPUTS), ("references", REFERENCES)):
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
        arguments += [f"--{name}", tmp_path / f"{name}.txt"]
    drgctl(db, *arguments)
    drgctl(db, "rescore", "--no-meteor")
    tests = rows(db, "compare", TRIAL.id, "again")
    assert [test["high"] for test in tests] == pytest.approx([0] * len(tests), abs=1e-9)


def release_store(folder):
    (folder / "store.db").write_bytes(lzma.decompress((SAVED / "0001.db.xz").read_bytes()))
    return folder / "store.db"


def test_the_first_format_migrates_whole_on_postgresql(tmp_path):
    db, file, tables = postgres().new_schema(), release_store(tmp_path), MetaData()
    engine = create_engine(f"sqlite:///{file}")
    tables.reflect(engine, only=lambda name, _: name != opening.VERSION_TABLE)
    with engine.connect() as saved:
        content = {t: saved.execute(select(t)).mappings().all() for t in tables.sorted_tables}
    engine.dispose()

    def load(connection):
        config = Config(attributes={"connection": connection})
        config.attributes["version_table"] = opening.VERSION_TABLE
        config.set_main_option("script_location", opening.MIGRATIONS)
        command.upgrade(config, "0001")
        for table in filter(content.get, content):
            connection.execute(table.insert(), [dict(row) for row in content[table]])

    with Store(address.parse(db)) as old:
        old.write(load)
    assert rows(db, "leaderboard") == rows(str(file), "leaderboard") != []
    for migrated in (db, str(file)):
        with open_store(migrated) as store, store.engine.connect() as connection:
            for table, before in content.items():
                assert connection.scalar(select(func.count()).select_from(table)) == len(before)


READING = f"""
import sys
from tests.orchestrator.store.filling import drgctl, rows
db, out = sys.argv[1:]
assert len(rows(db, "leaderboard")) == 2
assert len(rows(db, "samples", "{TRIAL.id}")) == 3
assert len(rows(db, "sql", "SELECT * FROM leaderboard")) == 4
assert rows(db, "status") and rows(db, "sweeps") and rows(db, "compare", "best", "constant")
drgctl(db, "report", "--out", out)
assert "is read-only" in drgctl(db, "delete", "saved", "--yes", exit_code=2).stderr
"""


@pytest.mark.parametrize("state", ["first format", "closed", "in use"])
def test_a_store_on_a_read_only_mount_can_be_read(state, tmp_path, pytestconfig):
    runs = tmp_path / "runs #1"
    runs.mkdir()
    file = release_store(runs)
    prefix = namespace("--mount", f"mount --bind -o ro '{runs}' '{runs}'")
    if not prefix:
        pytest.skip("needs the right to mount a file system")
    with ExitStack() as stack:
        if state != "first format":
            stack.enter_context(open_store(str(file)))
        if state == "closed":
            stack.close()
        script = [sys.executable, "-c", READING, runs, tmp_path / "report.html"]
        subprocess.run([*prefix, *script], check=True, cwd=pytestconfig.rootpath)


if __name__ == "__main__":
    split = [Sample(str(i), f"source {i}", text) for i, text in enumerate(REFERENCES)]
    systems = [(TRIAL, OUTPUTS), (baseline("constant"), ["1 2"] * 3)]
    with tempfile.TemporaryDirectory() as folder:
        with open_store(folder, create=True) as new:
            fill(new, "saved", [MODEL], systems, {"val": split, "test": split})
        (SAVED / f"{schema.REVISION}.db.xz").write_bytes(lzma.compress(new.file.read_bytes()))
