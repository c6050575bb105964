"""Decoding any number of prompts: in batches that fit the memory, on all the cores."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import NamedTuple

import torch

from drg.decoding.engine import inference, search_batch, sizes_of
from drg.decoding.search import Rules
from drg.decoding.session import Predictor, Prompt
from drg.decoding.workspace import Workspace
from drg.hardware import free_bytes, is_out_of_memory

# On the CPU, a batch with more samples, rows or memory than this is no faster.
_CPU_SAMPLES = 512
_CPU_ROWS = 2048
_CPU_BYTES = 2**31
_GPU_ROWS = 2**15  # attention kernels take a limited number
# Batches run side by side if each then reads this many tokens a step. More would queue for the GIL.
_SIDE_BY_SIDE_TOKENS = 64
_SIDE_BY_SIDE_MOST = 8

type Batch = Sequence[Prompt]


class Output(NamedTuple):
    tokens: list[int]  # without the end marker
    branches: list[list[int]]


def decode_all(
    predictor: Predictor,
    prompts: Sequence[Prompt],
    rules: Rules,
    workspace: Workspace | None = None,
) -> list[Output]:
    """Decode in batches of similar length. A `workspace` saves its graphs for the next call."""
    # An output depends on its prompt alone, so equal prompts are decoded once.
    distinct = sorted(dict.fromkeys(prompts), key=len, reverse=True)
    if workspace is None or rules.processors:
        workspace = Workspace(predictor.device, may_wait=bool(rules.processors))
    threads = 1 if workspace.static else _threads(predictor.device, len(distinct), rules)
    batches = list(_batches(predictor, distinct, rules, threads))
    decode = partial(_decode, predictor, rules)
    if threads > 1:
        decoded = _side_by_side(decode, batches, threads)
    else:
        decoded = [decode(batch, workspace) for batch in batches]
    outputs = dict(zip(distinct, chain.from_iterable(decoded), strict=True))
    return [outputs[prompt] for prompt in prompts]


def _threads(device: torch.device, samples: int, rules: Rules) -> int:
    """How many batches to run side by side. Each gets an equal share of the cores."""
    if device.type != "cpu" or rules.processors:  # a user's processor may keep state
        return 1
    tokens = samples * rules.decoder.width * max(1, rules.decoder.probes)
    most = max(1, min(samples, tokens // _SIDE_BY_SIDE_TOKENS, _SIDE_BY_SIDE_MOST))
    return max(count for count in range(1, most + 1) if torch.get_num_threads() % count == 0)


def _batches(predictor: Predictor, prompts: Batch, rules: Rules, threads: int) -> Iterator[Batch]:
    if len(prompts) == 1:
        yield prompts
        return
    budget, width = free_bytes(predictor.device) // 2, rules.decoder.width
    most = _GPU_ROWS // width
    if predictor.device.type == "cpu":
        budget, most = min(budget, _CPU_BYTES) // threads, min(_CPU_SAMPLES, _CPU_ROWS // width)
    first = 0
    while left := len(prompts) - first:
        longest = prompts[first]
        fitting = budget // predictor.sample_bytes(longest, sizes_of(rules, len(longest)))
        if not first:
            # As many batches for each thread, of one size.
            most = math.ceil(left / threads / math.ceil(left / threads / most))
        size = max(1, min(fitting, most, left))
        yield prompts[first : first + size]
        first += size


def _side_by_side(
    decode: Callable[[Batch, Workspace], list[Output]], batches: list[Batch], threads: int
) -> list[list[Output]]:
    """Most of a step's operations are too small to share out, so each core takes its own batch."""
    cores, own = torch.get_num_threads(), threading.local()

    def start() -> None:
        torch.get_num_threads()  # a thread's first call sets the default, which would undo ours
        torch.set_num_threads(cores // threads)
        own.workspace = Workspace(torch.device("cpu"))

    try:
        with ThreadPoolExecutor(threads, "decode", start) as pool:
            return list(pool.map(lambda batch: decode(batch, own.workspace), batches))
    finally:
        torch.set_num_threads(cores)  # which is also the default of threads that start later


def _decode(predictor: Predictor, rules: Rules, batch: Batch, workspace: Workspace) -> list[Output]:
    """One batch, in halves if it does not fit."""
    decode = partial(_decode, predictor, rules)
    strategy = None
    try:
        with inference(predictor.device):
            strategy = search_batch(predictor, batch, rules, workspace)
    except (RuntimeError, MemoryError) as error:
        if len(batch) == 1 or not is_out_of_memory(error):
            raise
    if strategy is None:  # out here, the traceback no longer holds the memory
        workspace.clear()
        half = len(batch) // 2
        return decode(batch[:half], workspace) + decode(batch[half:], workspace)
    found, again = strategy.candidates(), strategy.unsettled()
    best = [0] * len(found) if rules.decoder.picks else rules.decoder.best(found, rules)
    outputs = [Output(some[index], some) for some, index in zip(found, best, strict=True)]
    if again:
        del strategy
        workspace.clear()
        redone = decode([batch[i] for i in again], Workspace(predictor.device, may_wait=True))
        for index, output in zip(again, redone, strict=True):
            outputs[index] = output
    return outputs
