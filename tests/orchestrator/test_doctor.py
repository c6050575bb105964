import json

from drg.doctor.machine import Machine
from tests.orchestrator.store.filling import drgctl


def test_without_a_gpu_it_says_so_and_succeeds(monkeypatch):
    monkeypatch.setattr(Machine, "read", lambda: Machine("2.13.0", "13.0"))
    assert "GPU: no GPU was found" in drgctl(None, "doctor").stdout
    checks = json.loads(drgctl(None, "doctor", "--format", "json").stdout)
    assert {"PyTorch", "driver", "C compiler", "Java", "run folder"} < {c["name"] for c in checks}


def test_an_old_driver_fails_with_its_remedy(monkeypatch):
    monkeypatch.setattr(Machine, "read", lambda: Machine("2.13.0", "13.0", driver="550.54"))
    ended = drgctl(None, "doctor", exit_code=1)
    assert "Remedy: update the driver to 580" in ended.stdout
    assert ended.stderr == "Error: these checks failed: driver\n"
