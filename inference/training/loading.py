"""Produce training batches, in this process or in a DataLoader's workers."""

import copy
import signal
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from scanmend.inference.networks.base import Network
from scanmend.inference.training import distributed
from scanmend.inference.training.examples import Sampler
from scanmend.inference.training.shared_memory import pack_batch, unpack_batch

_PREFETCH_BATCH_COUNT = 8
"""Batches that each worker prefetches. Simulation time varies twentyfold between scenes."""
_THREADS_PER_WORKER = 3
"""On a CPU, producing examples takes about a third of the total compute time."""


@dataclass
class _PoolEntry[Example]:
    example: Example
    remaining_uses: int


class ExamplePool[Example]:
    """A shuffle buffer of `size` examples that returns each example from `simulate` `reuse` times.

    Simulating an example can cost more than a training step, and augmentation makes each use different.
    """

    def __init__(self, simulate: Sampler[Example], size: int, reuse: int) -> None:
        self._simulate = simulate
        self._size = size
        self._reuse = reuse
        self._entries: list[_PoolEntry[Example]] = []

    def __call__(self, rng: np.random.Generator) -> Example:
        """Return a new example if the buffer has a free slot, and otherwise a random buffered one."""
        if len(self._entries) < self._size:
            self._entries.append(_PoolEntry(self._simulate(rng), self._reuse))
            index = len(self._entries) - 1
        else:
            index = int(rng.integers(len(self._entries)))
        entry = self._entries[index]
        entry.remaining_uses -= 1
        if not entry.remaining_uses:
            del self._entries[index]
        return entry.example


def get_default_worker_count(device: torch.device, core_count: int) -> int:
    """Return the number of data loader workers for each training process. With 0, it produces its own batches."""
    if device.type == "cpu":
        return torch.get_num_threads() // _THREADS_PER_WORKER
    return max(core_count // distributed.get_local_process_count() - 1, 0)


def load_batches(network: Network, draw: Sampler[Any], seed: Sequence[int], workers: int) -> Generator[Any]:
    """Yield an infinite stream of batches for `network`. Equal `seed` and `workers` give equal batches.

    Each of the `workers` processes gets a copy of `draw`, which must be picklable. Workers are spawned on every
    platform, because forking a process that has threads or a GPU context is unsafe.
    """
    if not workers:
        yield from _BatchDataset(network, draw, seed)
        return
    worker_network = copy.deepcopy(network).cpu()
    worker_network.set_teacher(None)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(max(thread_count - workers, 1))
    try:
        loader = DataLoader(
            _BatchDataset(worker_network, draw, seed),
            batch_size=None,
            num_workers=workers,
            prefetch_factor=_PREFETCH_BATCH_COUNT,
            collate_fn=pack_batch,
            pin_memory=network.device.type == "cuda",
            worker_init_fn=_initialise_worker,
            multiprocessing_context="spawn",
        )
        for packed in loader:
            yield unpack_batch(packed)
    finally:
        torch.set_num_threads(thread_count)


class _BatchDataset(IterableDataset[Any]):
    """An infinite dataset of batches, with a separate random stream for each rank and worker."""

    def __init__(self, network: Network, draw: Sampler[Any], seed: Sequence[int]) -> None:
        self._network = network
        self._draw = draw
        self._seed = [*seed, distributed.get_rank()]

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        rng = np.random.default_rng([*self._seed, worker.id if worker else 0])
        while True:
            yield self._network.sample_batch(self._draw, rng)


def _initialise_worker(_worker_id: int) -> None:
    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C signals every process, but only the trainer handles it
