"""A replay buffer on the training device, which keeps a GPU saturated when few cores simulate examples."""

from collections.abc import Generator, Iterable
from typing import Any

import torch
from torch import Tensor


def sample_replay_batches(
    chunks: Iterable[Any], device: torch.device, capacity: int, batch_size: int, seed: int
) -> Generator[Any]:
    """For each of the `chunks`, yield `batch_size` examples sampled uniformly from the latest `capacity` examples.

    A chunk is a named tuple of arrays or tensors with one row per example, and a batch has the same type. Each example
    is copied to `device` once.
    """
    generator = torch.Generator(device).manual_seed(seed)
    buffers: list[Tensor] = []
    total_count = 0
    for chunk in chunks:
        new_fields = [torch.as_tensor(field).to(device) for field in chunk]
        buffers = buffers or [field.new_empty(capacity, *field.shape[1:]) for field in new_fields]
        slots = torch.arange(total_count, total_count + len(new_fields[0]), device=device) % capacity
        for buffer, field in zip(buffers, new_fields, strict=True):
            buffer[slots] = field
        total_count += len(slots)
        indices = torch.randint(min(total_count, capacity), (batch_size,), generator=generator, device=device)
        yield type(chunk)(*(buffer[indices] for buffer in buffers))
