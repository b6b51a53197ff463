"""The lifting network, which reconstructs voxels from images with cameras.

A 2D U-Net computes features for each view. The features and silhouettes are unprojected into a voxel grid twice: first
to predict the object's bounds, and then within those bounds, where a 3D U-Net predicts occupancy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from scanmend.inference.networks.base import Network
from scanmend.inference.networks.layers import build_mlp
from scanmend.inference.networks.subgraphs import SubgraphRunner
from scanmend.inference.training.examples import Sampler
from scanmend.inference.voxels.batches import ViewBatch, encode_camera_source, make_batch
from scanmend.inference.voxels.layers import (
    ConditionedUNet,
    Conv3d,
    make_blocks,
    make_downsampling_stage,
    make_stem,
    to_channels_last,
)
from scanmend.inference.voxels.lifting import (
    FeatureLifting,
    HullCarving,
    count_views,
    depth_to_space,
    measure_hull_bounds,
    mirror_volume,
    space_to_depth,
)
from scanmend.inference.voxels.pose_network import PoseNetwork
from scanmend.inference.voxels.refinement import refine_grid
from scanmend.inference.voxels.views import GridBounds, ShapeExample, Views, crop_object, estimate_initial_bounds

_HULL_CHANNEL_COUNT = 6 * 8
"""Channels of the six hulls from `HullCarving`, after `space_to_depth`."""


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    """Weights of the loss terms, relative to the soft IoU term."""

    cross_entropy_weight: float = 0.5
    occupancy_smoothing: float = 0.03
    """Added to the occupied fraction that divides the cross-entropy, so that a nearly empty grid cannot dominate."""
    log_size_weight: float = 2
    pose_weight: float = 0.3


class LiftingNetwork(Network):
    """Predicts an object's occupancy grid from its images and their cameras.

    The parameter names are keys in model cards. `flat` and `solid` are the channel counts of the 2D and the 3D U-Net,
    and `depth` multiplies their block counts. `lifted` is the number of unprojected features, and `poses` has the
    arguments of `PoseNetwork`.

    The layer names are keys in weight files. `told_view` and `told_rig` embed the view directions and the camera
    source, `sizer` and `resize` predict the bounds, `place` is the position embedding, and `finish` is the output head.
    """

    batch_size = 6
    loss_config = LossConfig()

    def __init__(
        self,
        flat: Sequence[int] = (32, 48, 64, 96),
        lifted: int = 32,
        solid: Sequence[int] = (32, 64, 96),
        depth: int = 1,
        poses: Sequence[int] = (32, 48, 64, 128, 4),
    ) -> None:
        super().__init__()
        self.stem = make_stem(flat[0], depth - 1)
        self.flat = ConditionedUNet(nn.Conv2d, flat, down=(1, depth, 1), up=(depth - 1, 1, depth - 1, depth - 1))
        self.told_view = build_mlp(12, 64, 64)
        self.maps = nn.Conv2d(flat[0], lifted, 1)
        self.lift = FeatureLifting(lifted)
        self.carve = HullCarving()
        self.told_rig = build_mlp(4, 64, 64)

        self.sizer = nn.Sequential(
            make_downsampling_stage(Conv3d, 2 * lifted + _HULL_CHANNEL_COUNT, 32, depth - 1),
            nn.ReLU(),
            make_downsampling_stage(Conv3d, 32, 48, 1),
            make_downsampling_stage(Conv3d, 48, 32, 0),
        )
        self.resize = build_mlp(8 * 32 + 64 + 16, 192, 96, 8)

        self.gather = Conv3d(2 * lifted + _HULL_CHANNEL_COUNT, solid[0], 1)
        self.place = nn.Linear(6, solid[0])
        self.reflect = Conv3d(3 * solid[0], solid[0], 1)
        self.before = make_blocks(Conv3d, solid[0], 1)
        self.solid = ConditionedUNet(Conv3d, solid, down=(depth, 2), up=(depth, depth, depth - 1))
        self.finish = nn.Sequential(Conv3d(solid[0] + _HULL_CHANNEL_COUNT, 64, 1), nn.ReLU(), Conv3d(64, 8, 1))
        self.poses = PoseNetwork(*poses).requires_grad_(False)

    def forward(
        self, images: Tensor, projections: Tensor, source_flags: Tensor, initial_bounds: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return B x 32 x 32 x 32 occupancy logits and B x 4 bounds (centre, edge length).

        The parameters are as in `ViewBatch`.
        """
        batch_shape = images.shape[:2]
        distances = images[:, :, 3:]
        with self.enable_mixed_precision():
            view_directions = _encode_view_directions(_normalise_projections(projections, initial_bounds))
            condition = torch.cat([view_directions, source_flags[:, None].expand(*batch_shape, 2)], -1)
            levels = self.flat.encode(self.stem(to_channels_last(images.flatten(0, 1))))
            view_features = self.flat.decode(levels, self.told_view(condition.flatten(0, 1)))
            maps = self.maps(view_features).unflatten(0, batch_shape)
            bounds = self._predict_bounds(maps, distances, projections, source_flags, initial_bounds)
            grid_projections = _normalise_projections(projections, bounds.detach())
            lifted_features, hulls = self._lift_views(maps, distances, grid_projections)
            points = 2 * self.lift.points[:3].T
            position = self.place(torch.cat([points, points**4], 1)).T.unflatten(1, self.lift.shape)
            volume = self.gather(lifted_features) + position
            levels = self.solid.encode(self.before(volume + self.reflect(torch.cat(mirror_volume(volume.relu()), 1))))
            source_embedding = self._embed_camera_source(source_flags, bounds.detach(), count_views(projections))
            volume = self.solid.decode(levels, source_embedding)
            hull_features = lifted_features[:, -_HULL_CHANNEL_COUNT:].detach()
            logits = depth_to_space(self.finish(torch.cat([volume, hull_features], 1))).float()
        return 3 * logits - 2 * hulls[:, 0] - 2, bounds

    @torch.inference_mode()
    def predict(self, views: Views, run_subgraph: SubgraphRunner | None = None) -> tuple[np.ndarray, GridBounds]:
        """Return 32 x 32 x 32 probabilities indexed by x, y and z, and the grid's bounds in the world frame of `views`.

        A single view is ambiguous, so its prediction is averaged with that of its mirror image. The result is refined
        against the silhouettes. `run_subgraph` evaluates `forward`, by default in torch.
        """
        run_subgraph = run_subgraph or self.run_subgraph
        probability, bounds = self._predict_single_pass(views, run_subgraph)
        if len(views.images) == 1:
            mirrored_probability, mirrored_bounds = self._predict_single_pass(views.mirror_views(), run_subgraph)
            probability = (probability + mirrored_probability[::-1]) / 2
            bounds = bounds._replace(side=(bounds.side + mirrored_bounds.side) / 2)
        return refine_grid(probability, bounds, views)

    def _predict_single_pass(self, views: Views, run_subgraph: SubgraphRunner) -> tuple[np.ndarray, GridBounds]:
        crops = [crop_object(image) for image in views.images]
        projections = np.stack([view_crop.pixel_to_crop for view_crop in crops]) @ views.projections
        initial_bounds = np.append(*estimate_initial_bounds(projections, views.camera_source))
        inputs = (
            np.stack([view_crop.image for view_crop in crops]),
            projections,
            encode_camera_source(views.camera_source),
            initial_bounds,
        )
        outputs = run_subgraph("forward", *(array.astype(np.float32)[None] for array in inputs))
        logits, bounds_batch = map(self.to_tensor, outputs)
        bounds = bounds_batch[0].cpu().numpy().astype(float)
        return logits[0].sigmoid().cpu().numpy(), GridBounds(bounds[:3], float(bounds[3]))

    def sample_batch(self, draw: Sampler[ShapeExample], rng: np.random.Generator) -> ViewBatch:
        """Sample up to `batch_size` augmented examples with `draw`."""
        return make_batch(draw, rng, self.batch_size)

    def compute_loss(self, batch: ViewBatch) -> Tensor:
        """Return the occupancy and bounds loss of `batch`, plus the pose network's loss unless that is frozen."""
        loss = torch.stack(self._compute_loss_terms(batch)).sum()
        # Only a recipe trains the pose network. Fine-tuning leaves it frozen.
        if not self.poses.places.requires_grad:
            return loss
        # Other objects have no pose loss. The first stays, so that every weight has a gradient in every step.
        indices = sorted({0, *np.flatnonzero(np.asarray(batch.is_canonical)).tolist()})
        pose_batch = ViewBatch(*(field[indices] for field in batch))
        return loss + self.loss_config.pose_weight * self.poses.compute_loss(pose_batch)

    def _compute_loss_terms(self, batch: ViewBatch) -> list[Tensor]:
        """Return three loss terms: cross-entropy, 1 - soft IoU, and the error in the centre and size of the bounds."""
        logits, bounds = self(
            *map(self.to_tensor, (batch.images, batch.projections, batch.source_flags, batch.initial_bounds))
        )
        ground_truth = self.to_tensor(batch.occupancy)
        edge_lengths = self.to_tensor(batch.edge_lengths)
        config = self.loss_config
        voxel_axes = (1, 2, 3)
        # IoU is averaged over objects, so a thin object must have about the same weight as a large one.
        probability = logits.sigmoid()
        occupied_fraction = ground_truth.mean(voxel_axes)
        voxel_losses = F.binary_cross_entropy_with_logits(logits, ground_truth, reduction="none")
        cross_entropy = voxel_losses.mean(voxel_axes) / (occupied_fraction + config.occupancy_smoothing)
        intersection = (probability * ground_truth).mean(voxel_axes)
        soft_iou = intersection / (probability.mean(voxel_axes) + occupied_fraction - intersection + 1e-6)
        bounds_error = (
            bounds[:, :3].abs().sum(-1) / edge_lengths
            + config.log_size_weight * (bounds[:, 3] / edge_lengths).log().abs()
        )
        return [config.cross_entropy_weight * cross_entropy.mean(), 1 - soft_iou.mean(), bounds_error.mean()]

    def _lift_views(self, maps: Tensor, distances: Tensor, projections: Tensor) -> tuple[Tensor, Tensor]:
        """Return the unprojected features and hulls at half resolution, and the hulls at full resolution."""
        hulls = self.carve(distances, projections)
        lifted = self.lift(maps, projections)
        return torch.cat([to_channels_last(lifted), space_to_depth(hulls).to(lifted.dtype)], 1), hulls

    def _predict_bounds(
        self, maps: Tensor, distances: Tensor, projections: Tensor, source_flags: Tensor, initial_bounds: Tensor
    ) -> Tensor:
        """Predict B x 4 bounds, as a learned gain and offset applied to the bounds of the visual hull."""
        lifted_features, hulls = self._lift_views(maps, distances, _normalise_projections(projections, initial_bounds))
        hull_bounds = measure_hull_bounds(hulls)
        is_centred = source_flags[:, :1]
        low, high = hull_bounds[:, 0].unbind(-1)
        extents = torch.where(is_centred > 0, 2 * torch.minimum(-low, high), high - low).clamp(min=0.05)
        edge_length = extents.amax(1, keepdim=True) / extents.norm(dim=1, keepdim=True) ** is_centred
        hull_estimate = torch.cat([(low + high) / 2, edge_length.log()], 1)
        condition = self._embed_camera_source(source_flags, initial_bounds, count_views(projections))
        pooled = self.sizer(lifted_features).flatten(1)
        hidden = self.resize[:-1](torch.cat([pooled, condition, 4 * hull_bounds.flatten(1), 4 * hull_estimate], 1))
        with torch.autocast(maps.device.type, enabled=False):
            gain, offset = (0.2 * self.resize[-1](hidden.float())).chunk(2, 1)
        correction = (0.7 + gain) * hull_estimate + offset
        centre = initial_bounds[:, :3] + correction[:, :3] * initial_bounds[:, 3:] * (1 - is_centred)
        return torch.cat([centre, initial_bounds[:, 3:] * correction[:, 3:].clamp(-1.5, 1).exp()], 1)

    def _embed_camera_source(self, source_flags: Tensor, bounds: Tensor, view_counts: Tensor) -> Tensor:
        """Return a B x 64 embedding of the camera source, the size of `bounds` and the view count."""
        log_size = source_flags[:, :1] * 4 * (bounds[:, 3:] / 0.8).log()
        return self.told_rig(torch.cat([source_flags, log_size, 2 / view_counts.sqrt()], 1))


def _normalise_projections(projections: Tensor, bounds: Tensor) -> Tensor:
    """Return projections from the unit cube of B x 4 `bounds`, with depth in edge lengths."""
    translation = (projections[..., :3] * bounds[:, None, None, :3]).sum(-1, keepdim=True) + projections[..., 3:]
    return torch.cat([projections[..., :3], translation / bounds[:, None, None, 3:]], -1)


def _encode_view_directions(projections: Tensor) -> Tensor:
    """Return B x V x 10 features: each crop's x, y and z directions, and its inverse distance."""
    x_row, y_row, depth_row = projections.unbind(2)
    axes = (F.normalize(row[..., :3], dim=-1) for row in (x_row, y_row, depth_row))
    return torch.cat([*axes, 1 / depth_row[..., 3:].clamp(min=0.5)], -1)
