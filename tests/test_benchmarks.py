"""The benchmarks are too slow to run here, but they must keep up with the code's names."""

import importlib
import pkgutil

import benchmarks.cases
from benchmarks.__main__ import CASES


def test_every_file_of_cases_is_imported_and_listed():
    files = {
        f"benchmarks.cases.{one.name}" for one in pkgutil.iter_modules(benchmarks.cases.__path__)
    }
    assert {case.__module__ for case in CASES.values()} == files


def test_every_benchmark_of_its_own_can_start():
    for name in ("memory", "overhead", "queueing", "scheduling", "search", "store"):
        assert callable(importlib.import_module(f"benchmarks.{name}").main)
