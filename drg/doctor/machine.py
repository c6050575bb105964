"""What PyTorch and NVIDIA's driver each say of this machine's GPUs."""

import os
import subprocess
import warnings
from dataclasses import dataclass
from typing import NamedTuple, Self

from drg.errors import first_line


class Gpu(NamedTuple):
    name: str
    capability: int  # 90 for 9.0
    memory: int  # bytes


@dataclass(frozen=True)
class Machine:
    torch: str
    cuda: str | None  # the version that PyTorch was built for
    kernels: tuple[str, ...] = ()  # what it was built for: sm_90, or compute_90 for later GPUs too
    driver: str | None = None  # None without an NVIDIA GPU
    visible: str | None = None  # CUDA_VISIBLE_DEVICES
    usable: tuple[Gpu, ...] = ()  # by PyTorch
    complaint: str = ""  # why it could not start CUDA

    @classmethod
    def read(cls) -> Self:
        """This takes no memory on a GPU."""
        import torch

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            count = torch.cuda.device_count() if torch.cuda.is_available() else 0
            found = [torch.cuda.get_device_properties(index) for index in range(count)]
        return cls(
            str(torch.__version__),
            torch.version.cuda,
            tuple(torch.cuda.get_arch_list()),
            _driver(),
            os.environ.get("CUDA_VISIBLE_DEVICES"),
            tuple(Gpu(one.name, 10 * one.major + one.minor, one.total_memory) for one in found),
            first_line(Warning(caught[0].message)) if caught else "",
        )


def _driver() -> str | None:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return next(iter(answer.stdout.split()), None)
