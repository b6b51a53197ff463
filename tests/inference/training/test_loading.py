from collections import Counter
from itertools import count

import numpy as np

from scanmend.inference.training.loading import ExamplePool


def test_example_pool_returns_each_example_reuse_times():
    counter, rng = count(), np.random.default_rng(0)
    pool = ExamplePool(lambda _: next(counter), 4, 3)

    use_counts = Counter(pool(rng) for _ in range(300))

    assert {use_counts[example] for example in range(50)} == {3}
