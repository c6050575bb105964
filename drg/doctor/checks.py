"""The quick checks. Each problem comes with its remedy."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from drg.doctor.machine import Gpu, Machine
from drg.errors import InputError

# The oldest driver that runs each major version of CUDA.
_DRIVERS = {11: 450, 12: 525, 13: 580}
_BUILDS = "https://pytorch.org/get-started/locally"
_LEAST_FREE = 10 * 2**30


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "problem"]  # after a warning, some work still runs
    detail: str
    remedy: str = ""

    @property
    def failed(self) -> bool:
        return self.status == "problem"


def require_gpus() -> None:
    """For work that is about to be given this machine's GPUs."""
    machine = Machine.read()
    for check in check_gpus(machine):
        if check.failed or (check.name == "GPU" and not machine.usable):
            remedy = f"{check.remedy}, or " if check.remedy else ""
            raise InputError(f"{check.detail}; {remedy}run on the CPU with --gpus 0")


def check_gpus(machine: Machine) -> Iterator[Check]:
    """PyTorch's build, the driver and each GPU."""
    hidden = machine.visible in ("", "-1") and not machine.usable
    wanted = machine.driver is not None and not hidden
    build = f"PyTorch {machine.torch}"
    if machine.cuda or machine.usable:
        yield Check(
            "PyTorch", "ok", build + f", built for CUDA {machine.cuda}" * bool(machine.cuda)
        )
    elif wanted:
        detail = f"{build} is built for the CPU alone, but this machine has an NVIDIA GPU"
        yield Check("PyTorch", "problem", detail, f"install a CUDA build from {_BUILDS}")
    else:
        yield Check("PyTorch", "ok", f"{build}, built for the CPU")

    if wanted and machine.cuda and not machine.usable:
        yield _unusable(machine)
    else:
        yield Check("driver", "ok", f"NVIDIA {machine.driver}" if machine.driver else "none found")

    for index, gpu in enumerate(machine.usable):
        yield _check_gpu(f"GPU {index}", gpu, machine.kernels)
    if not machine.usable and not wanted:
        why = "CUDA_VISIBLE_DEVICES hides every GPU" if hidden else "no GPU was found"
        yield Check("GPU", "ok", why)


def _unusable(machine: Machine) -> Check:
    """Only now is the driver's age to blame: NVIDIA's compatibility package can make up for it."""
    cuda, driver = (int(str(name).split(".")[0]) for name in (machine.cuda, machine.driver))
    if driver < (least := _DRIVERS.get(cuda, 0)):
        detail = f"the NVIDIA driver {machine.driver} is too old for PyTorch's CUDA {machine.cuda}"
        remedy = f"update the driver to {least} or later"
        if fitting := [version for version, oldest in _DRIVERS.items() if oldest <= driver]:
            remedy += f", or install a CUDA {max(fitting)} build from {_BUILDS}"
        return Check("driver", "problem", detail, remedy)
    detail = f"PyTorch cannot use a GPU through the NVIDIA driver {machine.driver}"
    detail += f" ({machine.complaint})" * bool(machine.complaint)
    remedy = "restart the machine if its driver has changed, and start a container with --gpus all"
    if machine.visible is not None:
        remedy = f"check that CUDA_VISIBLE_DEVICES={machine.visible} names a GPU of nvidia-smi's"
    return Check("driver", "problem", detail, remedy)


def _check_gpu(name: str, gpu: Gpu, kernels: tuple[str, ...]) -> Check:
    detail = f"{gpu.name}, {gpu.memory / 2**30:.0f} GiB, compute capability {gpu.capability / 10}"
    built = [(kind, int(n)) for kind, n in re.findall(r"(sm|compute)_(\d+)", " ".join(kernels))]
    # Machine code serves one major version. The driver compiles the other kind for any later GPU.
    earlier = [(kind, number) for kind, number in built if number <= gpu.capability]
    if not built or any(k == "compute" or n // 10 == gpu.capability // 10 for k, n in earlier):
        return Check(name, "ok", detail + ", no bfloat16" * (gpu.capability < 80))
    remedy = f"install a build for {'a later' if earlier else 'an earlier'} CUDA from {_BUILDS}"
    return Check(name, "problem", f"PyTorch has no kernels for the {detail}", remedy)


def check_machine(folder: Path) -> Iterator[Check]:
    """The C compiler, Java and free space."""
    if compiler := next(filter(None, map(shutil.which, (os.getenv("CC", "cc"), "gcc"))), None):
        yield Check("C compiler", "ok", compiler)
    else:
        detail = "none found: drgctl needs none, but torch.compile and Triton kernels do"
        yield Check(
            "C compiler", "warning", detail, "to use those, run apt install build-essential"
        )
    yield _check_java()
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    yield _check_space("run folder", existing, "give a sweep --storage on a larger disk")
    yield _check_space("temporary folder", Path(tempfile.gettempdir()), "set TMPDIR")


def _check_java() -> Check:
    try:
        answer = subprocess.run(["java", "-version"], capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        remedy = "run apt install default-jre-headless, or leave METEOR out of the grid's score"
        return Check("Java", "warning", "`java -version` fails, and METEOR needs it", remedy)
    lines = answer.stderr.decode(errors="replace").splitlines()
    return Check("Java", "ok", next((line for line in lines if "version" in line), "found"))


def _check_space(name: str, folder: Path, remedy: str) -> Check:
    free = shutil.disk_usage(folder).free
    detail = f"{free / 2**30:,.1f} GiB free in {folder}"
    if free < _LEAST_FREE:
        return Check(name, "warning", detail, f"make room, or {remedy}")
    return Check(name, "ok", detail)
