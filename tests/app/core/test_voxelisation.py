import numpy as np
from objects import (
    compute_iou,
)

from scanmend.app.core.voxelisation import voxelise_mesh


def test_voxelise_mesh_marks_only_intersected_voxels():
    corners = np.array([[0.0, 0.1, 0.2], [1, 0.35, 0.9], [0.3, 0.8, 0.05]])
    occupancy, bounds = voxelise_mesh(corners[None], 12)
    barycentric_weights = np.random.default_rng(0).dirichlet((0.6, 0.6, 0.6), 400_000)
    sampled = np.zeros_like(occupancy)
    sampled[
        tuple((((barycentric_weights @ corners - bounds.centre) / bounds.side + 0.5) * 12).astype(int).clip(0, 11).T)
    ] = True
    assert compute_iou(occupancy, sampled) > 0.97
