"""Sweeps that join a Ray cluster of several nodes, with PostgreSQL and S3, all on loopback."""

import json
import shutil
from pathlib import Path

import psutil
import pytest

import drg
import workers
from tests.orchestrator.store.filling import drgctl, rows
from tests.orchestrator.store.servers import postgres
from tests.orchestrator.sweep.driving import (
    CANARY,
    GRID,
    Sweep,
    files_with,
    results,
    titled,
    undisturbed,
    write_grid,
)
from tests.orchestrator.sweep.nodes import ray_cluster
from tests.workers.s3 import free_ports, s3
from workers.storage import Location

__all__ = ["s3"]


@pytest.fixture(scope="module")
def cluster(s3):
    """It starts after the S3 server, to inherit the credentials."""
    with ray_cluster() as started:
        started.nodes = [psutil.Process(started.add_node()) for _ in range(2)]
        yield started


def join(cluster, grid, *options):
    return Sweep(grid, "--address", cluster.address, *options, env=cluster.env)


def test_two_sweeps_share_work_and_outlive_a_node_and_the_database(cluster, s3, tmp_path):
    server, storage = postgres(), Location.parse(s3) / "sweeps"
    db = server.new_database()
    whole = write_grid(tmp_path / "whole")
    part = write_grid(tmp_path / "part", name="part", train=GRID["train"] | {"beta": 0.6})

    def own(part):
        return [storage / "stores" / name / part for name in (storage / "stores").entries()]

    def resumable():
        folders = own("unfinished")
        return [name for f in folders for name in f.entries() if (f / name / "state").exists()]

    def nodes_training(model):
        # Either sweep may have claimed the model that they share.
        titles = [f"ray::{sweep}: train {model[:8]}" for sweep in ("canary", "part")]
        return [n for n in cluster.nodes if any(titled(n.children(), one) for one in titles)]

    options = ["--db", db, "--storage", storage]
    with join(cluster, whole, *options) as first, join(cluster, part, *options) as second:
        for sweep in (first, second):
            sweep.until(lambda sweep=sweep: "To run" in sweep.log())
            (sweep.folder / "reports.csv").unlink()  # so no worker can be reading it
        model = first.until(resumable)[0]
        [node] = first.until(lambda: nodes_training(model))
        for process in [node, *node.children(recursive=True)]:
            process.kill()
        server.crash()
        first.until(lambda: "Waiting up to" in first.log())
        server.start()
        boards = [json.loads(sweep.finish()) for sweep in (first, second)]

    logs = first.stderr + second.stderr
    assert logs.count("Lost the worker of train") == 1
    assert [len(board) for board in boards] == [6, 4]
    assert results(db) == undisturbed()
    assert [status["state"] for status in rows(db, "status")] == ["finished", "finished"]
    assert [len(folder.entries()) for folder in own("models")] == [2]
    assert resumable() == []
    for secret in (CANARY, server.password):
        assert secret not in logs
        assert files_with(cluster.folder, secret) == files_with(tmp_path, secret) == []


def test_nodes_without_the_storage_or_with_other_code_are_named(cluster, s3, tmp_path):
    for package in (drg, workers):
        shutil.copytree(Path(package.__file__).parent, tmp_path / "other" / package.__name__)
    (tmp_path / "other" / "drg" / "extra.py").write_text("# another checkout")
    odd = [{"PYTHONPATH": str(tmp_path / "other")}, {"AWS_SECRET_ACCESS_KEY": "wrong"}]
    nodes = [psutil.Process(cluster.add_node(env=env)) for env in odd]
    try:
        with join(cluster, write_grid(tmp_path), "--storage", s3) as sweep:
            sweep.finish(2)
    finally:
        for node in nodes:
            node.kill()
    assert sweep.stderr.count("install the same on both") == 1
    assert sweep.stderr.count("cannot use the storage") == 1
    assert (
        drgctl(
            str(tmp_path / "drg-runs"), "sql", "SELECT id FROM models", "--format=json"
        ).stdout.strip()
        == "[]"
    )


def test_a_cluster_that_cannot_grow_refuses_and_one_that_can_is_waited_for(cluster, tmp_path):
    sections = {"train": {"epochs": 1}, "decode": {}}
    gpu = ["--gpus=1", "--gpus-per-trial=1"]
    with (
        join(cluster, write_grid(tmp_path / "fixed", **sections), *gpu) as refused,
        ray_cluster("autoscale") as growing,
        join(growing, write_grid(tmp_path / "growing", **sections), *gpu) as waiting,
    ):
        refused.finish(2)
        waiting.until(lambda: "Running 1 at a time, each with 1 GPU" in waiting.log())
    assert "asks for 1 GPU and 1 CPU, but the largest machine has 0 GPU" in refused.stderr
    assert "Waiting for the autoscaler to start a node" in waiting.stderr


@pytest.mark.parametrize(
    ("address", "message"),
    [("127.0.0.1:{}", "no Ray cluster answers"), ("ray://127.0.0.1:{}", "HOST:PORT")],
)
def test_a_wrong_address_is_refused(tmp_path, address, message):
    with Sweep(write_grid(tmp_path), "--address", address.format(*free_ports(1))) as sweep:
        sweep.finish(2)
    assert message in sweep.stderr
