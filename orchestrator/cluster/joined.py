"""Joining a running Ray cluster, and checking it before any work is sent."""

import json
import logging
import socket
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from drg.errors import InputError, first_line
from orchestrator.cluster.environment import hide_command_line
from orchestrator.cluster.resources import Allocation, Node, shortfall
from orchestrator.output import note
from workers.probe import probe, version
from workers.storage import Location

# Ray's autoscaler looks at demand every five seconds.
_AUTOSCALER_PATIENCE = 15
_PROBE_PATIENCE = 180


@contextmanager
def joined_ray(address: str) -> Iterator[str | None]:
    """Connect to a cluster from one of its nodes. Yields the dashboard's address."""
    _check_address(address)
    hide_command_line()
    try:
        try:
            context = ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, RayError) as error:
            reason = first_line(error)
            raise InputError(
                f"cannot join the Ray cluster at {address}: {reason}\nRun the sweep on one of "
                "its nodes, with its RAY_AUTH_MODE and RAY_AUTH_TOKEN, and the same Ray version"
            ) from None
        yield context.dashboard_url or None
    finally:
        ray.shutdown()


def live_nodes() -> list[Node]:
    return [_resources(node) for node in ray.nodes() if node["Alive"]]


def wait_for_room(allocation: Allocation, patient: bool) -> None:
    """Return when a node can take a trial. Unless `patient`, wait only for one being added."""
    problem = shortfall(allocation, live_nodes())
    if problem is None:
        return
    note(f"No node fits yet: {problem}. Asking the cluster's autoscaler, if it has one.")
    demand = ray.util.placement_group([{"CPU": allocation.cpus, "GPU": allocation.gpus}])
    deadline, scaling = time.monotonic() + _AUTOSCALER_PATIENCE, False
    try:
        while not demand.wait(1):
            if not scaling and (scaling := _is_adding_nodes()):
                note("Waiting for the autoscaler to start a node. Ctrl-C gives up.")
            if not (scaling or patient) and time.monotonic() > deadline:
                raise InputError(
                    f"{problem}, and no autoscaler is adding another; add a node, "
                    "or lower --gpus-per-trial or --cpus-per-trial"
                )
    finally:
        ray.util.remove_placement_group(demand)


def check_nodes(allocation: Allocation, storage: Location, paths: Sequence[Path]) -> None:
    """Every node that may get a trial needs this code, the storage, these paths and sound GPUs."""
    marker = storage / f"probe-{uuid.uuid4().hex}"
    (marker / "driver").write(b"")
    try:
        gpus = allocation.gpus > 0
        # A process that has started CUDA would ignore the GPU that Ray gives it for a trial.
        remote = ray.remote(num_cpus=0, max_retries=0, max_calls=int(gpus))(probe)
        probes = [
            (node, remote.options(scheduling_strategy=_on(node)).remote(marker, paths, gpus))
            for node in ray.nodes()
            if node["Alive"] and allocation.slots_on(_resources(node))
        ]
        problems = [
            f"node {node['NodeManagerHostname']} ({node['NodeManagerAddress']}) {problem}"
            for node, findings in probes
            if (problem := _problem(findings, storage))
        ]
    finally:
        marker.remove()
    if problems:
        raise InputError("\n".join(problems))


def _problem(pending: Any, storage: Location) -> str | None:
    try:
        findings = ray.get(pending, timeout=_PROBE_PATIENCE)
    except RayError as error:
        return f"cannot run drgctl ({type(error).__name__}); install drgctl {version()} on it"
    if findings.version != version():
        return f"has drgctl {findings.version}, but this is {version()}; install the same on both"
    if findings.storage_error:
        return (
            f"cannot use the storage {storage}: {findings.storage_error}; "
            "give --storage a folder that every node mounts at that path, or an s3:// URI"
        )
    if findings.missing:
        return f"cannot see {findings.missing[0]}; mount it on every node, at the same path"
    return findings.gpu_error and f"cannot use its GPUs: {findings.gpu_error}"


def _check_address(address: str) -> None:
    """Ray itself would go on trying a wrong address for minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        port = parts.port
    except ValueError:
        port = None
    if port is None or "://" in address:
        raise InputError("--address must be `auto`, or the head node's HOST:PORT (often port 6379)")
    try:
        socket.create_connection((parts.hostname, port), timeout=10).close()
    except OSError as error:
        problem = f"no Ray cluster answers at {address} ({error.strerror or error})"
        raise InputError(f"{problem}; check --address") from None


def _is_adding_nodes() -> bool:
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.experimental.internal_kv import _internal_kv_get

    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    # The older autoscaler reports here instead.
    older = json.loads(_internal_kv_get("__autoscaling_status") or "{}")
    reports = (vars(status), older.get("autoscaler_report", {}))
    return any(report.get("pending_launches") or report.get("pending_nodes") for report in reports)


def _resources(node: dict[str, Any]) -> Node:
    return Node(node["Resources"].get("CPU", 0), node["Resources"].get("GPU", 0))


def _on(node: dict[str, Any]) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
