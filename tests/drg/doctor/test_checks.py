import os
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from drg.doctor import require_gpus
from drg.doctor.checks import check_gpus, check_machine
from drg.doctor.machine import Gpu, Machine
from drg.errors import InputError

H100 = Gpu("NVIDIA H100", 90, 80 * 2**30)
SOUND = Machine("2.13.0", "13.0", ("sm_75", "sm_80", "sm_90", "sm_100"), "580.1", usable=(H100,))


def problems(**changes):
    checks = check_gpus(replace(SOUND, **changes))
    return [f"{check.detail}; {check.remedy}" for check in checks if check.status != "ok"]


def program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"usable": (H100._replace(capability=89),)},
        {"usable": (H100._replace(capability=130),), "kernels": ("sm_90a", "compute_90")},
        {"driver": "535.183"},  # with NVIDIA's compatibility package
        {"driver": None, "usable": ()},
        {"driver": None, "usable": (), "cuda": None},
        {"visible": "", "usable": (), "cuda": None, "driver": "470.1"},
    ],
)
def test_a_sound_machine_has_no_problem(changes):
    assert problems(**changes) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"driver": "535.183", "usable": ()},
            "update the driver to 580 or later, or install a CUDA 12",
        ),
        ({"cuda": None, "usable": ()}, "has an NVIDIA GPU; install a CUDA build"),
        ({"usable": (), "visible": "7"}, "check that CUDA_VISIBLE_DEVICES=7"),
        ({"usable": (), "complaint": "Error 803"}, "(Error 803); restart the machine"),
        ({"usable": (H100, Gpu("V100", 70, 2**34))}, "7.0; install a build for an earlier CUDA"),
        ({"usable": (Gpu("RTX 5090", 120, 2**35),)}, "12.0; install a build for a later CUDA"),
    ],
)
def test_each_fault_is_one_problem_with_its_remedy(changes, message, monkeypatch):
    (problem,) = problems(**changes)
    assert message in problem
    monkeypatch.setattr(Machine, "read", lambda: replace(SOUND, **changes))
    with pytest.raises(InputError) as refusal:
        require_gpus()
    assert str(refusal.value) == f"{problem}, or run on the CPU with --gpus 0"


def test_work_for_a_gpu_is_refused_without_one(monkeypatch):
    monkeypatch.setattr(Machine, "read", lambda: SOUND)
    require_gpus()
    monkeypatch.setattr(Machine, "read", lambda: Machine("2.13.0", None))
    with pytest.raises(InputError, match="no GPU was found; run on the CPU"):
        require_gpus()


@pytest.mark.parametrize(
    ("script", "driver"), [("echo 535.183.01; echo 535.183.01", "535.183.01"), ("exit 9", None)]
)
def test_the_driver_is_what_nvidia_smi_says(script, driver, tmp_path, monkeypatch):
    program(tmp_path, "nvidia-smi", script)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert Machine.read().driver == driver


def test_missing_programs_and_little_space_are_warnings(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**30))
    checks = list(check_machine(tmp_path / "not" / "yet"))
    assert [check.status for check in checks] == ["warning"] * 4
    words = ("build-essential", "default-jre", "--storage", "TMPDIR")
    assert all(word in check.remedy for word, check in zip(words, checks, strict=True))

    program(tmp_path, "gcc", "")
    program(tmp_path, "java", "echo 'openjdk version \"17\"' >&2")
    compiler, java, *_ = check_machine(tmp_path)
    assert (compiler.status, java.status, java.detail) == ("ok", "ok", 'openjdk version "17"')
