"""The deployment files, checked with their own tools where those are installed."""

import json
import os
import shutil
import signal
import subprocess
import time
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[1]
SECRETS = {"RAY_AUTH_TOKEN": "token", "POSTGRES_PASSWORD": "password"}


def run(tool, *arguments, **variables):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    env = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(
        [tool, *arguments], cwd=ROOT / "deploy", env=env, capture_output=True, text=True
    )


def test_the_slurm_script_passes_shellcheck():
    checked = run("shellcheck", "sweep.sbatch")
    assert checked.returncode == 0, checked.stdout


def test_compose_gives_every_node_the_token_and_keeps_workers_from_the_database():
    checked = run("docker-compose", "config", "--format=json", DRG_STUDY="/study", **SECRETS)
    services = json.loads(checked.stdout)["services"]
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "token"}
    assert services["worker"]["environment"] == token
    assert token.items() <= services["head"]["environment"].items()
    assert services["worker"]["networks"].keys().isdisjoint(services["db"]["networks"])
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"]


@pytest.mark.parametrize("secret", SECRETS)
def test_compose_has_no_default_secret(secret):
    checked = run("docker-compose", "config", DRG_STUDY="/study", **SECRETS | {secret: ""})
    assert checked.returncode != 0
    assert secret in checked.stderr


def test_the_kuberay_job_has_a_token_and_the_ray_that_the_package_needs():
    cluster = YAML(typ="safe").load(ROOT / "deploy" / "rayjob.yaml")["spec"]["rayClusterSpec"]
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [ray] = [needed for needed in map(Requirement, listed) if needed.name == "ray"]
    assert cluster["rayVersion"] in ray.specifier
    assert cluster["authOptions"] == {"mode": "token"}


def test_a_kuberay_trial_gets_all_the_cores_of_its_worker():
    job = YAML(typ="safe").load(ROOT / "deploy" / "rayjob.yaml")["spec"]
    [group] = job["rayClusterSpec"]["workerGroupSpecs"]
    cores = group["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"]
    assert f"--cpus-per-trial {cores} " in job["entrypoint"]


def test_compose_has_the_shared_memory_that_ray_takes():
    from ray._private.ray_constants import REQUIRE_SHM_SIZE_THRESHOLD

    checked = run("docker-compose", "config", "--format=json", DRG_STUDY="/study", **SECRETS)
    services = json.loads(checked.stdout)["services"]
    for node in ("head", "worker"):
        assert 0.95 * int(services[node]["shm_size"]) > REQUIRE_SHM_SIZE_THRESHOLD


def test_the_image_gets_every_package_and_a_compiler():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    allowed = (ROOT / "deploy" / "Dockerfile.dockerignore").read_text().split()
    assert {f"!{package}" for package in packages} <= set(allowed)
    assert {"gcc", "libc6-dev"} <= set((ROOT / "deploy" / "Dockerfile").read_text().split())


# Like Slurm's, this srun starts nothing in a job that is ending, and kills its task when stopped.
STAND_INS = {
    "srun": """[[ -e ending ]] && exit 1
        while [[ $1 == --* ]]; do shift; done
        "$@" & task=$!
        trap '[[ -e ending ]] || kill -9 $task $(cat ray.pid); wait $task' TERM
        wait $task""",
    "scontrol": """[[ $1 == show ]] && echo node1 || echo "$@" >>log""",
    "ray": """[[ $1 == health-check ]] && { until [[ -s ray.pid ]]; do sleep 0.01; done; exit; }
        touch "$HOME/spilled"; echo $$ >ray.pid; exec sleep 60""",
    "drgctl": """trap 'echo stopped >>log; exit 130' TERM
        touch started; until [[ -e done ]]; do sleep 0.01; done; exit 1""",
}


@pytest.mark.parametrize(
    ("event", "status", "log"),
    [("done", 1, ""), ("warned", 130, "stopped requeue {}"), ("ending", 143, "stopped")],
)
def test_the_slurm_job_leaves_no_samples_on_a_node(tmp_path, event, status, log):
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / name).chmod(0o700)
    (tmp_path / "log").touch()
    job_id = f"test{os.getpid()}"
    scratch = Path(f"/tmp/drg{job_id}")
    (scratch / "left by an earlier run").mkdir(parents=True)
    slurm = {"JOB_ID": job_id, "JOB_NODELIST": "node1", "JOB_NUM_NODES": "1", "CPUS_PER_TASK": "1"}
    env = {f"SLURM_{key}": value for key, value in slurm.items()}
    env |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    command = ["bash", ROOT / "deploy" / "sweep.sbatch"]
    with subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True) as job:
        while not (tmp_path / "started").exists() and job.poll() is None:
            time.sleep(0.01)
        held = {path.name for path in scratch.iterdir()}
        (tmp_path / event).touch()
        if event == "warned":
            job.send_signal(signal.SIGUSR1)
        elif event == "ending":
            os.killpg(job.pid, signal.SIGTERM)
        assert job.wait(30) == status
    assert held == {"ray_bootstrap_config.yaml", "spilled"}
    assert (tmp_path / "log").read_text().split() == log.format(job_id).split()
    assert not scratch.exists()
