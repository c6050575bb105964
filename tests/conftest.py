import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, laid out as docs/data.md describes."""
    if not os.environ.get("DRG_TEST_DATA"):
        pytest.skip("set DRG_TEST_DATA to a folder of real data")
    return Path(os.environ["DRG_TEST_DATA"]).resolve()


@pytest.fixture
def plugin(tmp_path):
    """Write a plugin file and load it. Its components are gone after the test."""
    from drg.registry import load_plugins, plugins

    def load(source, name="mine.py"):
        (tmp_path / name).write_text(source)
        load_plugins([tmp_path / name])
        return tmp_path / name

    yield load
    while plugins._files:
        del sys.modules[plugins._files.popitem()[0]]


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
