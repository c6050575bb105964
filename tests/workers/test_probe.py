from drg.doctor.machine import Machine
from workers.probe import probe
from workers.storage import Location


def test_an_old_driver_matters_only_to_trials_on_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(Machine, "read", lambda: Machine("2.13.0", "13.0", driver="550.54"))
    marker = Location(str(tmp_path))
    assert "update the driver to 580" in probe(marker, [], gpus=True).gpu_error
    assert probe(marker, [], gpus=False).gpu_error is None
