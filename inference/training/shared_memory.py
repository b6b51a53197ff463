"""Transfer a batch between processes through shared memory.

torch does this for tensors only. Batches also contain NumPy arrays, for which a pipe is too slow to saturate a GPU.
"""

import pickle
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT = 64
"""Each array starts at a multiple of this many bytes, as SIMD instructions require."""


class PackedBatch(NamedTuple):
    """A batch whose arrays are stored in one block of memory."""

    pickled: bytes
    """The batch, pickled with its array buffers out of band."""
    spans: list[tuple[int, int]]
    """The start and end offset of each array in `memory`, in bytes."""
    memory: Tensor


def pack_batch(batch: Any) -> PackedBatch:
    """Copy the arrays of `batch` into one tensor, which a DataLoader transfers through shared memory."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(batch, protocol=5, buffer_callback=buffers.append)
    contents = [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]
    spans = []
    end = 0
    for content in contents:
        spans.append((end, end + len(content)))
        end += -(-len(content) // _ALIGNMENT) * _ALIGNMENT
    memory = torch.empty(end, dtype=torch.uint8)
    for (start, stop), content in zip(spans, contents, strict=True):
        memory.numpy()[start:stop] = content
    return PackedBatch(pickled, spans, memory)


def unpack_batch(packed: PackedBatch) -> Any:
    """Rebuild the batch in `packed`. Its arrays are views of `packed.memory`."""
    memory = packed.memory.numpy()
    return pickle.loads(packed.pickled, buffers=[memory[start:stop].data for start, stop in packed.spans])
