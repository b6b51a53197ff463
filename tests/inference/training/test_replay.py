from collections import namedtuple

import numpy as np
import torch

from scanmend.inference.training.replay import sample_replay_batches

Chunk = namedtuple("Chunk", "values")


def test_sample_replay_batches_uses_only_latest_examples():
    chunks = [Chunk(np.array([start, start + 1])) for start in (1, 3, 5)]

    batches = sample_replay_batches(chunks, torch.device("cpu"), 4, 100, 0)

    assert [set(batch.values.tolist()) for batch in batches] == [{1, 2}, {1, 2, 3, 4}, {3, 4, 5, 6}]
