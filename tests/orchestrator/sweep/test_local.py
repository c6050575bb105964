"""One watched sweep on a local Ray, in which a worker is killed and a model fails; then reruns."""

import ipaddress
import json
import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.orchestrator.store.filling import drgctl, rows
from tests.orchestrator.store.servers import namespace
from tests.orchestrator.sweep.driving import (
    CANARY,
    GRID,
    Sweep,
    files_with,
    query,
    results,
    saved_epochs,
    title,
    titled,
    undisturbed,
    write_grid,
)

WITH_NAN = [GRID["train"], {"lr": 1e30, "epochs": 3, "precision": "float32"}]
FETCH = """
import sys, urllib.request as web
request = web.Request(sys.argv[1], headers={"Authorization": f"Bearer {input()}"})
try:
    print(web.build_opener(web.ProxyHandler({})).open(request).read().decode())
except web.HTTPError as error:
    print(error.code)
"""


def addresses(processes):
    sockets = [s for process in processes if title(process) for s in sockets_of(process.pid)]
    return {ipaddress.ip_address(address) for address in sockets}


def sockets_of(pid):
    """The local address of each of a process's TCP sockets, in any network namespace."""
    own = {link.readlink().name for link in Path(f"/proc/{pid}/fd").iterdir() if link.exists()}
    for table in ("tcp", "tcp6"):
        for line in Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]:
            fields = line.split()
            if f"socket:[{fields[9]}]" in own:
                words = re.findall(".{8}", fields[1].partition(":")[0])
                yield b"".join(bytes.fromhex(word)[::-1] for word in words)


def network_counters(pid):
    lines = [line.split() for line in Path(f"/proc/{pid}/net/snmp").read_text().splitlines()]
    return {
        f"{names[0]}{name}": int(value)
        for names, values in zip(lines[::2], lines[1::2], strict=True)
        for name, value in zip(names[1:], values[1:], strict=True)
    }


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    grid = write_grid(tmp_path_factory.mktemp("local"), train=WITH_NAN, score={})
    isolated = namespace("--net", "ip link set lo up")
    seen = SimpleNamespace(runs=grid.parent / "drg-runs", isolated=bool(isolated))
    # Sockets do not fit under so long a folder, so Ray must be put elsewhere.
    long = grid.parent / ("long" * 25)
    long.mkdir()
    env = {"RAY_metrics_report_interval_ms": "500", "TMPDIR": str(long)}
    with Sweep(grid, prefix=isolated or (), env=env) as sweep:
        pid = sweep.process.pid

        def fetch(url, token):
            inside = ["nsenter", f"--net=/proc/{pid}/ns/net"] if isolated else []
            command = [*inside, sys.executable, "-c", FETCH, url]
            return subprocess.check_output(command, input=f"{token}\n", text=True).strip()

        model = min(sweep.until(lambda: saved_epochs(seen.runs)))
        [worker] = sweep.until(lambda: titled(sweep.family(), f"ray::canary: train {model[:8]}"))
        worker.suspend()
        [janitor] = titled(sweep.family(), "janitor.py")
        janitor.suspend()

        url, token_file = re.search(r"Dashboard: (\S+) .*cat (\S+)\)", sweep.log()).groups()
        seen.ray_folder, seen.token = Path(token_file).parent, Path(token_file).read_text()
        seen.ray_folder_mode = stat.S_IMODE(seen.ray_folder.stat().st_mode)
        seen.with_wrong_token = fetch(f"{url}/api/v0/actors", "wrong")
        seen.actors = fetch(f"{url}/api/v0/actors", seen.token)
        [node] = json.loads(fetch(f"{url}/api/v0/nodes", seen.token))["data"]["result"]["result"]
        page = f"{url}/nodes/{node['node_id']}"
        seen.names = sweep.until(
            lambda: re.findall('ray::canary: train[^"]*', fetch(page, seen.token))
        )
        targets = seen.ray_folder / "r" / "prom_metrics_service_discovery.json"
        sweep.until(targets.exists)
        metrics = f"http://{json.loads(targets.read_text())[0]['targets'][0]}/metrics"
        seen.metrics = sweep.until(lambda: re.findall("ray_drgctl_.*", fetch(metrics, seen.token)))
        seen.addresses = addresses(sweep.family())
        seen.status = rows(str(seen.runs), "status")[0]
        worker.kill()

        # The driver waits for its janitor, so Ray's folder is still whole when Ray has ended.
        sweep.until(lambda: not titled(sweep.family(), "gcs_server"))
        seen.leaks = files_with(seen.ray_folder, CANARY) + files_with(long, CANARY)
        seen.ray_files = {path.name for path in seen.ray_folder.rglob("*")}
        seen.counters = network_counters(pid)
        janitor.resume()
        sweep.finish(1)
        seen.left_behind = sweep.left_behind()
    seen.log, seen.stdout = sweep.stderr, sweep.stdout
    return seen


@pytest.fixture
def moved(watched, tmp_path):
    """The run folder, copied somewhere else."""
    return shutil.copytree(watched.runs, tmp_path / "drg-runs")


def test_a_killed_worker_changes_no_result(watched):
    assert "Lost the worker of train" in watched.log
    assert results(watched.runs) == undisturbed()


def test_the_leaderboard_alone_goes_to_stdout_with_baselines_and_meteor(watched):
    leaderboard = json.loads(watched.stdout)
    decoders = sorted(row["decoder"] for row in leaderboard)
    assert decoders == ["constant", "dcs", "dcs", "nearest", "ns", "ns"]
    if shutil.which("java"):
        assert all(row["meteor"] > 0 for row in leaderboard)


def test_a_failed_model_is_stored_with_its_error_and_fails_its_trials(watched):
    [status] = rows(str(watched.runs), "status")
    assert (status["done"], status["failed"], status["models_failed"]) == (6, 2, 1)
    assert "loss" in json.dumps(status["errors"])
    assert "2 of the sweep's trials did not finish" in watched.log


def test_progress_is_shown_in_plain_lines_and_from_another_terminal(watched):
    assert re.search(r"\[0:\d\d:\d\d] models 2/3, trials 4/6, .* 3 failed", watched.log)
    assert "\x1b" not in watched.log
    assert watched.status["models_running"] >= 1


def test_the_dashboard_needs_its_token_and_ray_has_our_metrics(watched):
    assert watched.with_wrong_token == "403"
    assert "DrgTrial" in watched.actors
    assert any(re.match(r"ray::canary: train \w{8} beta=", name) for name in watched.names)
    assert any('kind="train"' in line and 'state="running"' in line for line in watched.metrics)
    assert any(line.startswith("ray_drgctl_trials_per_minute") for line in watched.metrics)
    assert watched.token not in watched.log


def test_every_socket_is_on_loopback(watched):
    assert watched.addresses
    assert all((getattr(a, "ipv4_mapped", None) or a).is_loopback for a in watched.addresses)


def test_nothing_even_tries_to_leave_the_machine(watched):
    if not watched.isolated:
        pytest.skip("needs the right to make a network namespace, and `ip`")
    assert watched.counters["Tcp:ActiveOpens"] > 0
    assert watched.counters["Ip:OutNoRoutes"] == watched.counters["Udp:OutDatagrams"] == 0


def test_report_text_reaches_only_the_store_and_the_models(watched):
    assert {"error.txt", "tuner.pkl", "gcs_server.out"} <= watched.ray_files
    assert watched.leaks == []
    assert CANARY not in watched.log
    holders = {path.name for path in files_with(watched.runs, CANARY)}
    assert {"store.db"} <= holders <= {"store.db", "store.db-wal", "tokenizer.json"}


def test_folders_are_private_and_nothing_is_left_behind(watched):
    assert watched.ray_folder_mode == stat.S_IMODE(watched.runs.stat().st_mode) == 0o700
    assert not watched.ray_folder.exists()
    assert watched.left_behind == []
    assert saved_epochs(watched.runs) == {}


def test_a_stored_grid_is_rescored_without_ray_or_torch(moved):
    grid = write_grid(moved.parent, score={"preset": "gaiic", "meteor": False})
    with Sweep(grid, env={"PYTHONPROFILEIMPORTTIME": "1"}) as sweep:
        leaderboard = json.loads(sweep.finish())
    imported = set(re.findall(r"\| +(\w+)$", sweep.stderr, re.MULTILINE))
    assert "sqlalchemy" in imported
    assert not imported & {"ray", "torch"}
    assert len(leaderboard) == 6
    assert all("sigma:15" in row["signature"] for row in leaderboard)
    kept = query(moved, "SELECT DISTINCT signature FROM leaderboard WHERE split = 'test'")
    assert len(kept) == 2


def test_a_dry_run_tells_what_is_stored(moved):
    grid = write_grid(moved.parent, decode=GRID["decode"] | {"rho": [0.1, 0.2]})
    shutil.rmtree(moved / query(moved, "SELECT * FROM models WHERE beta > 0")[0]["checkpoint"])
    planned = rows(str(moved), "sweep", "--grid", grid, "--dry-run")
    assert [(row["beta"], row["rho"], row["missing"]) for row in planned] == [
        (0, 0.1, "nothing"),
        (0, 0.2, "outputs"),
        (0, None, "nothing"),
        *((0.6, rho, "model") for rho in (0.1, 0.2, None)),
    ]
    assert (
        "To run: 1 training and 4 trials"
        in drgctl(str(moved), "sweep", "--dry-run", "--grid", grid).stdout
    )


def test_a_wider_grid_runs_only_new_cells_rebuilds_a_rotten_checkpoint_and_retries(moved):
    # Same size and an old date, so that only the worker that reads it can tell.
    [rotten] = query(moved, "SELECT * FROM models WHERE beta > 0")
    file = moved / rotten["checkpoint"] / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-4] + b"\1\2\3\4")
    os.utime(file, (0, 0))
    dates = "SELECT id, finished_at FROM {} WHERE state = 'done'"
    trials, models = (query(moved, dates.format(table)) for table in ("trials", "models"))

    grid = write_grid(moved.parent, train=WITH_NAN, decode=GRID["decode"] | {"rho": [0.1, 0.2]})
    with Sweep(grid, "--no-dashboard") as sweep:
        sweep.finish(1)
    assert "To run: 1 training and 5 trials" in sweep.stderr
    assert sweep.stderr.count("Failed: train") == 1
    assert "rebuilding it" in sweep.stderr
    now = query(moved, dates.format("trials"))
    assert len(now) == len(trials) + 2
    assert all(trial in now for trial in trials)
    retrained = [row["id"] for row in query(moved, dates.format("models")) if row not in models]
    assert retrained == [rotten["id"]]
    assert undisturbed().items() <= results(moved).items()
