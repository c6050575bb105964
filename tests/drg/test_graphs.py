import pytest
import torch

from drg import graphs
from drg.graphs import Graphs
from tests.drg.replay import Recorder

CPU = torch.device("cpu")


class Sum:
    def __init__(self, device=CPU):
        self.total = torch.zeros((), device=device)
        self.calls = 0

    def __call__(self, x):
        self.calls += 1
        self.total += (x * 2).sum()


@pytest.fixture(autouse=True)
def no_earlier_failures(monkeypatch):
    monkeypatch.setattr(graphs, "_failures", {})


def test_a_cpu_runs_every_step_as_it_is():
    step, steps = Sum(), Graphs("test", CPU)
    for _ in range(4):
        steps.run(None, step, {"x": torch.ones(3)})
    assert (step.total, step.calls, len(steps)) == (24, 4, 0)
    assert not graphs.static(CPU)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_replay_reads_new_inputs_and_runs_no_python(mode):
    with graphs.using(Recorder), mode():
        step, steps = Sum(), Graphs("test", CPU)
        for value in range(6):
            steps.run(None, step, {"x": torch.full((3,), float(value))})
    assert (step.total, step.calls, len(steps)) == (90, 2, 1)


def test_the_least_recently_used_graph_makes_room():
    with graphs.using(Recorder):
        step, steps = Sum(), Graphs("test", CPU, limit=2)
        for size in (1, 1, 2, 2, 1, 3, 3, 1):
            steps.run(None, step, {"x": torch.ones(size)})
    assert (step.total, step.calls, len(steps)) == (28, 6, 2)


def test_a_failed_capture_runs_eagerly_and_is_reported_once():
    class Failing(graphs.Eager):
        def capture(self, step):
            raise RuntimeError("not permitted\nand advice on debugging")

    step = Sum()
    with graphs.using(Failing), pytest.warns(graphs.EagerWarning) as caught:
        for steps in [Graphs("test", CPU)] * 3 + [Graphs("test", CPU)] * 3:
            steps.run(None, step, {"x": torch.ones(1)})
    assert step.total == 12
    assert [str(warning.message) for warning in caught] == graphs.failures()
    assert len(caught) == 1 and graphs.failures()[0].endswith("more slowly: not permitted")


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "wait",
    [bool, torch.Tensor.tolist, torch.nonzero, lambda x: x[x > 0], lambda x: x.new_tensor([1])],
)
def test_the_recorder_refuses_what_a_graph_cannot_hold(wait, mode):
    x = torch.ones(1)
    with mode(), pytest.raises(AssertionError, match="waits for the device"):
        Recorder().capture(lambda: wait(x))


@pytest.mark.cuda
@pytest.mark.parametrize("wait", [lambda x: x.sum().item(), lambda x: torch.cuda.synchronize()])
def test_a_gpu_works_on_after_a_failed_capture(wait):
    device = torch.device("cuda")
    total, x = Sum(device), torch.ones(1, device=device)
    failing, sound = Graphs("failing", device), Graphs("sound", device)
    with pytest.warns(graphs.EagerWarning):
        for _ in range(3):
            failing.run(None, lambda x: (total(x), torch.rand_like(x), wait(x)), {"x": x})
    torch.cuda.empty_cache()
    for _ in range(3):
        sound.run(None, total, {"x": x})
    assert (total.total.item(), len(failing), len(sound)) == (12, 0, 1)
