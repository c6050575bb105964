from types import SimpleNamespace

import psutil
import pytest

from drg.errors import InputError
from orchestrator.cluster.resources import Node, ResourceOptions, allocate, shortfall


@pytest.fixture(autouse=True)
def ample_memory(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**40))


@pytest.mark.parametrize(
    ("cores", "models", "trials", "slots", "train_threads", "decode_threads"),
    [
        (2, 2, 12, 2, 1, 1),
        (2, 1, 6, 2, 2, 1),
        (8, 1, 1, 1, 8, 8),
        (8, 3, 18, 8, 2, 1),
        (64, 11, 99, 16, 4, 4),
        (64, 1, 99, 16, 64, 4),
    ],
)
def test_cores_are_shared_out(cores, models, trials, slots, train_threads, decode_threads):
    nodes = [Node(cores, 0)]
    each = allocate(ResourceOptions(), nodes, models=models, trials=trials)
    assert each.slots(nodes) == slots
    assert (each.threads * each.width(models), each.threads) == (train_threads, decode_threads)


@pytest.mark.parametrize(
    ("asked", "nodes", "cpus", "gpus", "slots"),
    [
        (ResourceOptions(), [Node(64, 8)], 4, 1, 8),
        (ResourceOptions(), [Node(2, 4)], 0.5, 1, 4),
        (ResourceOptions(gpus_per_trial=0.4), [Node(16, 2)], 4, 0.4, 4),
        (ResourceOptions(gpus_per_trial=0.1), [Node(10, 1)], 1, 0.1, 10),
        (ResourceOptions(cpus_per_trial=0.5), [Node(2, 0)], 0.5, 0, 4),
        (ResourceOptions("auto"), [Node(0, 0), Node(8, 1), Node(12, 4)], 3, 1, 5),
        (ResourceOptions("auto", gpus=2), [Node(64, 8)], 4, 1, 2),
        (ResourceOptions("auto", gpus=8), [Node(0, 0)], 1, 1, 8),
        (ResourceOptions("auto", gpus=0), [Node(8, 1), Node(8, 1)], 4, 0, 4),
    ],
)
def test_every_device_gets_trials(asked, nodes, cpus, gpus, slots):
    each = allocate(asked, nodes, models=4, trials=40)
    assert (each.cpus, each.gpus, each.slots(nodes)) == (cpus, gpus, slots)


def test_an_impossible_request_names_both_numbers():
    nodes = [Node(2, 0)]
    each = allocate(ResourceOptions(gpus_per_trial=1), nodes, models=1, trials=1)
    assert shortfall(each, nodes) == (
        "each trial asks for 1 GPU and 1 CPU, but the largest machine has 0 GPU and 2 CPU"
    )


@pytest.mark.parametrize(("gpus", "share"), [(0, 0.5), (2, 0)])
def test_contradictory_options_are_refused(gpus, share):
    with pytest.raises(InputError, match="--gpus"):
        ResourceOptions(gpus=gpus, gpus_per_trial=share)
