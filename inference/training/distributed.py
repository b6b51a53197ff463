"""Data-parallel training in processes that `torchrun` starts. Every function also works in a single process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel


def get_rank() -> int:
    """Return this process's global rank. Only rank 0 writes files."""
    return int(os.environ["RANK"]) if distributed.is_torchelastic_launched() else 0


def get_local_process_count() -> int:
    """Return the number of training processes on this machine."""
    return int(os.environ["LOCAL_WORLD_SIZE"]) if distributed.is_torchelastic_launched() else 1


@contextmanager
def join_process_group() -> Iterator[None]:
    """Join the process group under `torchrun`, and select the GPU for this process's local rank."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    distributed.init_process_group("gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def wrap_data_parallel(module: nn.Module) -> nn.Module:
    """Wrap `module` so that it starts from rank 0's weights and averages gradients over all processes."""
    if not _is_distributed():
        return module
    # A batch need not reach every layer: without parts, for example, the class head gets no gradient.
    return DistributedDataParallel(module, find_unused_parameters=True)


def broadcast_from_rank_zero[Value](value: Value) -> Value:
    """Return rank 0's `value` in every process. Other ranks may be on machines that cannot read its files."""
    objects: list[Any] = [value]
    if _is_distributed():
        distributed.broadcast_object_list(objects, 0)
    return objects[0]


def reduce_max(*numbers: float) -> list[float]:
    """Return the maximum of each of the `numbers` over all processes, so that they share a clock and stop together."""
    values = torch.tensor(numbers, dtype=torch.float64)
    if _is_distributed():
        distributed.all_reduce(values, distributed.ReduceOp.MAX)
    return values.tolist()


def _is_distributed() -> bool:
    return distributed.is_available() and distributed.is_initialized()
