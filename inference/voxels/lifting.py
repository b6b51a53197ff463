"""Unproject per-view feature maps into a voxel grid, and fuse the views independently of their order."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from scanmend.inference.voxels.layers import to_channels_last
from scanmend.inference.voxels.lifting_kernels import MAX_VOTE_DISTANCE, MIN_DEPTH, pool_distances, pool_features
from scanmend.inference.voxels.views import GRID_RESOLUTION

_WIDE_HULL_SCALE = 5
"""Distance from the hull, in voxels, at which the wide-range hull channel reaches 1."""


class _VoxelSampler(nn.Module):
    """Samples each view's maps at the voxel centres of a grid that fills the unit cube around the origin."""

    def __init__(self, resolution: int) -> None:
        super().__init__()
        coordinates = (torch.arange(resolution) + 0.5) / resolution - 0.5
        self.shape = (resolution,) * 3
        self.points: Tensor
        self.register_buffer(
            "points",
            F.pad(torch.cartesian_prod(coordinates, coordinates, coordinates), (0, 1), value=1).T.contiguous(),
            False,
        )

    def sample_views(self, maps: Tensor, projections: Tensor) -> tuple[Tensor, Tensor]:
        """Return the B x V x C x N values at the N voxels, and their B x V x 1 x N depths.

        `maps` is B x V x C x h x w, and `projections` is B x V x 3 x 4, from the unit cube to crop coordinates.
        """
        projected = projections @ self.points
        positions = (projected[:, :, :2] / projected[:, :, 2:].clamp(min=MIN_DEPTH)).flatten(0, 1).transpose(1, 2)
        values = F.grid_sample(
            maps.flatten(0, 1).float(), positions[:, None], padding_mode="border", align_corners=False
        )
        return values.reshape(maps.shape[0], -1, maps.shape[2], self.points.shape[1]), projected[:, :, 2:]


def _can_use_kernels(maps: Tensor) -> bool:
    """Return whether the compiled kernels apply. The tensor operations serve accelerators and the ONNX export."""
    return maps.device.type == "cpu" and not torch.onnx.is_in_onnx_export()


class FeatureLifting(_VoxelSampler):
    """Unprojects learned features into a half-resolution grid, and pools the views by mean and by maximum."""

    def __init__(self, width: int) -> None:
        super().__init__(GRID_RESOLUTION // 2)
        self.slope = nn.Parameter(torch.linspace(-1.5, 1.5, width) ** 3)

    def forward(self, maps: Tensor, projections: Tensor) -> Tensor:
        """Map B x V x C x h x w `maps` and B x V x 3 x 4 `projections` of the unit cube to B x 2C x 16 x 16 x 16."""
        if _can_use_kernels(maps):
            return pool_features(maps, self.slope, projections, self.points).unflatten(2, self.shape)
        with torch.autocast(maps.device.type, enabled=False):
            values, depths = self.sample_views(maps, projections)
            # The learned slope along the ray lets a feature encode the depth of the surface.
            values = torch.addcmul(values, self.slope[:, None], depths - projections[:, :, 2:, 3:])
        voxel_features = values.to(maps.dtype).relu_()
        return torch.cat([voxel_features.mean(1), voxel_features.amax(1)], 1).unflatten(2, self.shape)


class HullCarving(_VoxelSampler):
    """Computes six versions of the visual hull at full resolution, each from about -1 inside to 1 outside.

    They are a sharp hull, a vote of the views, a wide-range hull, and the sharp hull under each of three symmetries.
    """

    def __init__(self) -> None:
        super().__init__(GRID_RESOLUTION)

    @torch.no_grad()
    def forward(self, distances: Tensor, projections: Tensor) -> Tensor:
        """Return B x 6 x 32 x 32 x 32 hulls.

        `distances` is B x V x 1 x 64 x 64 signed silhouette distances in crop coordinates. `projections` is B x V x 3 x
        4, from the unit cube to crop coordinates.
        """
        with torch.autocast(distances.device.type, enabled=False):
            focal_lengths = torch.linalg.cross(projections[:, :, 0, :3], projections[:, :, 2, :3]).norm(dim=-1)
            scales = GRID_RESOLUTION / focal_lengths
            if _can_use_kernels(distances):
                max_distances, votes = pool_distances(distances, scales, projections, self.points)
            else:
                values, depths = self.sample_views(distances, projections)
                voxel_distances = values.mul_(depths).mul_(scales[..., None, None])
                max_distances, votes = voxel_distances.amax(1), voxel_distances.clamp(0, MAX_VOTE_DISTANCE).sum(1)
        vote_fractions = (votes / (MAX_VOTE_DISTANCE * count_views(projections)[..., None])).sqrt()
        hulls = (max_distances - 0.5).tanh(), 2 * vote_fractions - 1, (max_distances / _WIDE_HULL_SCALE).clamp(-1.5, 1)
        sharp, voted, wide = (hull.unflatten(2, self.shape) for hull in hulls)
        return torch.cat(
            [sharp, voted, wide, *(torch.maximum(sharp, reflection) for reflection in mirror_volume(sharp))], 1
        )


def count_views(projections: Tensor) -> Tensor:
    """Return V as a B x 1 tensor, from B x V x 3 x 4 `projections`. Unlike a shape, it stays dynamic in ONNX."""
    return torch.ones_like(projections[:, :, 0, :1]).sum(1)


def mirror_volume(volume: Tensor) -> list[Tensor]:
    """Return a B x C x X x Y x Z `volume` mirrored along X, along Z and along both.

    Most manufactured objects are symmetric, so a mirrored view is a useful prior for the occluded side.
    """
    return [volume.flip(axes) for axes in ((2,), (4,), (2, 4))]


def measure_hull_bounds(hulls: Tensor) -> Tensor:
    """Return B x 2 x 3 x 2 sub-voxel bounds in the unit cube: (min, max) along each axis of the first two `hulls`."""
    profiles = torch.stack([hulls[:, :2].amin(other_axes) for other_axes in ((3, 4), (2, 4), (2, 3))], 2)
    inside = ((0.7 - profiles) / 1.4).clamp(0, 1)
    prefix_mask = torch.ones(
        GRID_RESOLUTION, GRID_RESOLUTION, device=hulls.device
    ).tril()  # for a cumulative maximum, which ONNX lacks
    low, high = ((profile[..., None, :] * prefix_mask).amax(-1).mean(-1) for profile in (inside, inside.flip(-1)))
    return torch.stack([0.5 - low, high - 0.5], -1)


def space_to_depth(volume: Tensor) -> Tensor:
    """Rearrange a B x C x 2n x 2n x 2n `volume` to B x 8C x n x n x n."""
    batch_size = len(volume)
    channel_count = volume.shape[1]
    half_resolution = volume.shape[2] // 2
    octants = volume.reshape(
        batch_size, channel_count, half_resolution, 2, half_resolution, 2, half_resolution, 2
    ).permute(0, 1, 3, 5, 7, 2, 4, 6)
    # Two copies with long inner loops are several times faster than one that goes directly to channels-last.
    return to_channels_last(octants.reshape(batch_size, -1, half_resolution, half_resolution, half_resolution))


def depth_to_space(octants: Tensor) -> Tensor:
    """Rearrange B x 8 x n x n x n `octants` to B x 2n x 2n x 2n."""
    return (
        octants.unflatten(1, (2, 2, 2)).permute(0, 4, 1, 5, 2, 6, 3).reshape(len(octants), *[2 * octants.shape[2]] * 3)
    )
