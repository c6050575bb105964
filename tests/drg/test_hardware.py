import re
import tomllib
from operator import attrgetter

import pytest
import torch

from drg import hardware

GPU = torch.device("cuda", 0)


def test_a_graph_pool_is_not_free_memory(monkeypatch):
    def segment(device, pool, total, allocated):
        sizes = {"total_size": total, "allocated_size": allocated}
        return {"device": device, "segment_pool_id": pool, **sizes}

    segments = [segment(0, (0, 0), 20, 10), segment(0, (0, 1), 30, 5), segment(1, (0, 1), 9, 0)]
    answers = {"mem_get_info": (40, 100), "get_per_process_memory_fraction": 1.0}
    answers |= {"memory_reserved": 50, "memory_allocated": 15, "memory_snapshot": segments}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    assert hardware.free_bytes(GPU) == 40 + 10


def test_deterministic_kernels_are_asked_for_on_a_gpu_and_only_for_a_while():
    with hardware.deterministic(torch.device("cpu")):
        assert not torch.are_deterministic_algorithms_enabled()
    with hardware.deterministic(GPU):
        assert torch.are_deterministic_algorithms_enabled()
        assert not torch.is_deterministic_algorithms_warn_only_enabled()
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.skipif(torch.__version__ < "2.13", reason="it sends nothing to Triton")
def test_choosing_a_gpu_keeps_torch_from_needing_a_c_compiler(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert hardware.default_device().type == "cuda"
    assert not torch.backends.python_native.triton.enabled


def test_torch_is_bounded_to_releases_with_the_private_calls_that_drg_makes(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    (bounds,) = filter(
        None, (re.fullmatch(r"torch>=(.+),<(.+)", d) for d in project["dependencies"])
    )
    assert torch.__version__ >= bounds[1] and torch.__version__ < bounds[2]
    sources = "".join(path.read_text() for path in (pytestconfig.rootpath / "drg").rglob("*.py"))
    calls = set(re.findall(r"\btorch(?:\.\w+)*\._[a-zA-Z]\w*(?:\.\w+)*", sources))
    assert "torch.cpu._is_avx512_bf16_supported" in calls
    for call in calls:
        needs = torch.backends.cuda.is_built() if "cuda" in call else True
        if needs and (torch.backends.mkldnn.is_available() or "mkldnn" not in call):
            assert callable(attrgetter(call.removeprefix("torch."))(torch)), call
