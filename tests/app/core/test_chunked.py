import numpy as np
import pytest

from scanmend.app.core.chunked import count_values, find_differences, gather_values, scatter_values
from scanmend.app.core.parts import iterate_instance_pixels

IDS = np.random.default_rng(0).integers(0, 6, (5, 9)).astype(np.uint16)


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr("scanmend.app.core.chunked._CHUNK_SIZE", 7)


def test_count_values_equals_bincount():
    np.testing.assert_array_equal(count_values(IDS, 9), np.bincount(IDS.ravel(), minlength=9))


def test_find_differences_offsets_each_chunk():
    np.testing.assert_array_equal(find_differences(IDS.ravel(), np.ones(IDS.size)), np.flatnonzero(IDS != 1))


def test_iterate_instance_pixels_joins_chunks_in_order():
    actual = [(instance_id, pixels.tolist()) for instance_id, pixels in iterate_instance_pixels(IDS)]
    assert actual == [(instance_id, np.flatnonzero(instance_id == IDS).tolist()) for instance_id in range(1, 6)]


def test_gather_and_scatter_values_equal_indexing():
    indices, values = np.arange(44, 0, -2, dtype=np.uint32), np.zeros(IDS.size, np.uint16)
    scatter_values(values, indices, gather_values(IDS.ravel(), indices))
    expected = np.zeros_like(values)
    expected[indices] = IDS.ravel()[indices]
    np.testing.assert_array_equal(values, expected)
