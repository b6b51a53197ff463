import numpy as np
import pytest

from scanmend.inference.artefacts.refinement.projector import estimate_projector_direction


@pytest.mark.parametrize(
    ("transform", "expected"),
    [(np.array, (-1, 0)), (np.fliplr, (1, 0)), (np.transpose, (0, -1)), (np.rot90, (0, 1))],
)
def test_estimate_projector_direction_opposes_shadow(transform, expected):
    log_depth = np.full((200, 200), 100, np.float32)
    log_depth[20:180, 80:120] = 60
    log_depth[20:180, 120:135] = 1e9  # The shadow is on the right of the block.
    assert estimate_projector_direction(transform(log_depth), 3.0) == pytest.approx(expected, abs=0.15)


def test_estimate_projector_direction_without_edges():
    assert estimate_projector_direction(np.zeros((50, 50), np.float32), 3.0) == (0, 0)
