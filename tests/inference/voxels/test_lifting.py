import numpy as np
import torch
from torch.testing import assert_close

from scanmend.inference.voxels import lifting
from scanmend.inference.voxels.views import make_orbit_cameras


def test_kernels_match_tensor_operations(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    poses = make_orbit_cameras(np.arange(6.0), np.linspace(0, 1, 6), np.linspace(1.5, 3, 6))
    projections = torch.tensor(np.diag([4, 4, 1]) @ poses, dtype=torch.float32).unflatten(0, (2, 3))
    maps = torch.randn(2, 3, 5, 8, 8, generator=generator, requires_grad=True)
    output_gradient = torch.randn(2, 10, 16, 16, 16, generator=generator)
    lift, carve = lifting.FeatureLifting(5), lifting.HullCarving()

    def compute_outputs():
        features = lift(maps, projections)
        gradients = torch.autograd.grad(features, (maps, lift.slope), output_gradient)
        return features, carve(0.02 * maps[:, :, :1], projections), *gradients

    actual = compute_outputs()
    monkeypatch.setattr(lifting, "_can_use_kernels", lambda _: False)
    assert_close(actual, compute_outputs(), atol=5e-3, rtol=1e-3)
