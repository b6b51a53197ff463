"""Seeded mutation of valid files."""

import numpy as np

from scanmend import ScanmendError

_TOKENS = [b"", *b"0 -1 1e308 nan inf 99999999999".split(), b"\0", b"\n", *b"[ {} null x 1e-300".split()]


def count_rejected_mutations(path, content, read_file, mutation_count=120):
    """Write mutations of the valid `content` to `path`, and count those for which `read_file()` raises `ScanmendError`.

    Any other exception propagates, and so fails the test.
    """
    rng, rejected_count = np.random.default_rng(len(content)), 0
    path.write_bytes(content)
    read_file()
    for _ in range(mutation_count):
        start = int(rng.integers(min(len(content), rng.choice([250, 10**6]))))
        inserted_bytes = _TOKENS[rng.integers(len(_TOKENS))] if rng.random() < 0.7 else rng.bytes(2)
        deleted_count = rng.choice([0, 1, 3, 10**6], p=(0.3, 0.3, 0.3, 0.1))
        path.write_bytes(content[:start] + inserted_bytes + content[start + deleted_count :])
        try:
            read_file()
        except ScanmendError:
            rejected_count += 1
    return rejected_count
