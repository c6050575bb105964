import pytest
import torch

from drg.decoding import Greedy
from drg.errors import DrgError
from workers.failures import describe

REPORT = "canary nodule in the left lung"


def described(work):
    with pytest.raises(Exception) as raised:
        work()
    return describe(raised.value)


@pytest.mark.parametrize(
    ("work", "name"),
    [(lambda: {}[REPORT], "KeyError"), (lambda: float(REPORT), "ValueError")],
)
def test_errors_that_quote_their_input_keep_only_their_type_and_place(work, name):
    message = described(work)
    assert message.startswith(f"{name} (at test_failures.py:")
    assert "canary" not in message


def test_a_class_that_registers_nothing_makes_no_plugin_of_its_package():
    class Unnamed(Greedy):
        def fail(self):
            raise OSError("the volume is gone")

    assert described(Unnamed().fail).startswith("OSError: the volume is gone (at")


def test_errors_about_tensors_and_files_keep_their_message(tmp_path):
    assert "size of tensor" in described(lambda: torch.ones(2) + torch.ones(3))
    assert "No such file" in described((tmp_path / "absent").read_text)
    assert describe(DrgError("the loss is NaN")) == "the loss is NaN"


def test_a_message_that_starts_with_a_newline_is_shown():
    assert describe(ImportError("\nIt needs timm.\nSee below.")).startswith(
        "ImportError: It needs timm. (at"
    )


@pytest.mark.parametrize("work", [lambda: torch.empty(2**58), lambda: bytearray(2**62)])
def test_running_out_of_memory_gives_the_remedy(work):
    assert described(work).startswith("out of memory; lower train.batch_size")
