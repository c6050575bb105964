import pytest
import torch

from drg import graphs
from drg.doctor import examine, proof
from tests.drg.replay import Recorder

CPU = [torch.device("cpu")]


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(proof, "_FAMILIES", ["bart"])
    monkeypatch.setattr(proof, "_DECODERS", ["gs"])
    monkeypatch.setattr("drg.training.buckets.MOST_SHAPES", 1)
    monkeypatch.setitem(proof._TRAIN, "epochs", 2)
    monkeypatch.setattr(graphs, "_failures", {})


def test_sound_replays_pass(quick):
    checks = {check.name: check.status for check in proof.prove(CPU, Recorder)}
    assert checks == {"bart on cpu, eager": "ok", "bart on cpu, graphed": "ok"}


def test_replays_that_go_wrong_are_a_problem(quick):
    class Twice(graphs.Eager):
        def capture(self, step):
            step()
            return lambda: [step(), step()]

    eager, graphed = proof.prove(CPU, Twice)
    assert not eager.failed and graphed.failed and "--gpus 0" in graphed.remedy


@pytest.mark.filterwarnings("ignore::drg.graphs.EagerWarning")
def test_a_failed_capture_is_a_warning(quick):
    class Failing(graphs.Eager):
        def capture(self, step):
            raise RuntimeError("not permitted")

    eager, graphed, first, *_ = proof.prove(CPU, Failing)
    assert [check.status for check in (eager, graphed, first)] == ["ok", "ok", "warning"]


@pytest.mark.cuda
def test_this_machines_gpus_pass(tmp_path):
    checks = [check for check in examine(tmp_path) if "cuda" in check.name.lower()]
    assert checks and [check for check in checks if check.status != "ok"] == []
