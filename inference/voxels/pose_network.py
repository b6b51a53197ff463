"""The network that estimates cameras from images. It is a submodule of the lifting network that fine-tuning freezes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from scanmend.inference.networks.base import Network
from scanmend.inference.voxels.batches import ViewBatch
from scanmend.inference.voxels.layers import make_downsampling_stage, make_stem
from scanmend.inference.voxels.views import Crop

_AZIMUTH_BIN_COUNT = 180
"""Bins in a full circle, so each is 2° wide."""
_HARMONIC_COUNT = 24
"""Fourier coefficients of each view's descriptor over azimuth."""
_CAMERA_MEANS = (0.4, 0, 0, 0.8, 0.6)
"""The camera head predicts offsets from these values of `PoseOutputs.cameras`."""


@dataclass(frozen=True, kw_only=True)
class PoseLossConfig:
    """Weights of the pose network's loss terms."""

    inverse_distance_scale: float = 0.3
    camera_weights: tuple[float, ...] = (1, 1.5, 1.5, 0.5, 0.5)
    """One for each column of `PoseOutputs.cameras`."""
    relative_scale_weight: float = 1.5
    azimuth_weight: float = 0.15
    azimuth_concentration: float = 900
    """Concentration of the von Mises target around the true azimuth, which makes it about one bin wide."""


class PoseOutputs(NamedTuple):
    """The pose network's output for B objects with V views each. Angles are in radians."""

    azimuths: Tensor
    """B x V x V x 180 log probabilities of the second view's azimuth minus the first view's."""
    cameras: Tensor
    """B x V x 5: elevation, the object's centre in the crop (2), the log of its scale there, and 1 / distance."""


class PoseNetwork(Network):
    """A transformer that estimates the cameras of an object's views.

    Each view gets a descriptor that is periodic in azimuth, and the circular cross-correlation of two descriptors gives
    their relative azimuth. `first`, `second` and `third` are the channel counts of the convolutional stages. The layer
    names are keys in weight files: `places` is the position embedding, and `ring` is the descriptor head.
    """

    loss_config = PoseLossConfig()

    def __init__(self, first: int, second: int, third: int, width: int, layers: int) -> None:
        super().__init__()
        stages = (
            make_downsampling_stage(nn.Conv2d, *stage)
            for stage in ((first, second, 2), (second, third, 2), (third, width, 0))
        )
        self.trunk = nn.Sequential(make_stem(first, 1), *stages)
        self.places = nn.Parameter(0.1 * torch.randn(1, 17, width))
        self.framing = nn.Linear(3, width)
        self.whole = nn.Linear(16 * 16, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, width // 32, 2 * width, 0, batch_first=True, norm_first=True)
            for _ in range(layers)
        )
        self.ring = nn.Linear(width, _HARMONIC_COUNT * 16)
        self.camera = nn.Linear(width, 5)

    @torch.inference_mode()
    def estimate_cameras(self, crops: list[Crop]) -> tuple[np.ndarray, np.ndarray]:
        """Return the two fields of `PoseOutputs` for one object's `crops`, as arrays without the batch axis."""
        images = np.stack([view_crop.image for view_crop in crops])
        framing = np.stack([view_crop.framing for view_crop in crops])
        outputs = self(self.to_tensor(images)[None], self.to_tensor(framing)[None])
        return outputs.azimuths[0].cpu().numpy(), outputs.cameras[0].cpu().numpy().astype(float)

    def compute_loss(self, batch: ViewBatch) -> Tensor:
        """Return the camera loss of the objects in `batch` whose cameras are canonical."""
        outputs = self(self.to_tensor(batch.images), self.to_tensor(batch.framing))
        return _compute_pose_loss(
            outputs,
            self.to_tensor(batch.exact_projections),
            self.to_tensor(batch.is_canonical),
            config=self.loss_config,
        )

    def forward(self, images: Tensor, framing: Tensor) -> PoseOutputs:
        """Estimate cameras from B x V x 4 x 64 x 64 `images` and their B x V x 3 `framing`."""
        batch_size, view_count = framing.shape[:2]
        with self.enable_mixed_precision():
            patches = self.trunk(images.flatten(0, 1).contiguous(memory_format=torch.channels_last)).flatten(2).mT
            summary = self.framing(framing.flatten(0, 1)) + self.whole(patches[..., :16].flatten(1))
            tokens = torch.cat([summary[:, None], patches], 1) + self.places
            for index, layer in enumerate(self.layers):  # attention alternates between one view and all views
                tokens = layer(
                    tokens.reshape(batch_size if index % 2 else batch_size * view_count, -1, tokens.shape[2])
                )
        view_embeddings = F.layer_norm(
            tokens.reshape(batch_size, view_count, 17, -1)[:, :, 0].float(), tokens.shape[2:]
        )
        descriptors = torch.view_as_complex(
            self.ring(view_embeddings).reshape(batch_size, view_count, _HARMONIC_COUNT, 8, 2)
        )
        spectrum = torch.einsum("bikc,bjkc->bijk", descriptors, descriptors.conj())
        bins = torch.arange(_AZIMUTH_BIN_COUNT, device=view_embeddings.device)
        phases = torch.outer(bins[1 : _HARMONIC_COUNT + 1], bins) * (2 * torch.pi / _AZIMUTH_BIN_COUNT)
        azimuths = 0.1 * (spectrum.real @ phases.cos() + spectrum.imag @ phases.sin())
        return PoseOutputs(
            azimuths.log_softmax(-1), 0.2 * self.camera(view_embeddings) + view_embeddings.new_tensor(_CAMERA_MEANS)
        )


def _compute_pose_loss(
    outputs: PoseOutputs, projections: Tensor, is_canonical: Tensor, *, config: PoseLossConfig
) -> Tensor:
    """Return the loss of `outputs` against B x V x 3 x 4 exact `projections` to crop coordinates.

    Only objects flagged in `is_canonical`, whose cameras face the origin, contribute.
    """
    view_direction = projections[:, :, 2, :3]
    distance = projections[:, :, 2, 3].clamp(min=0.1)
    focal_length = torch.linalg.cross(projections[:, :, 0, :3], view_direction).norm(dim=-1)
    elevation = (-view_direction[..., 1]).clamp(-1, 1).asin()
    centre = projections[:, :, :2, 3] / distance[..., None]
    distance_scale = config.inverse_distance_scale
    ground_truth = torch.stack(
        [elevation, *centre.unbind(-1), (focal_length / distance).log(), distance_scale / distance], -1
    )
    errors = outputs.cameras * ground_truth.new_tensor([1, 1, 1, 1, distance_scale]) - ground_truth
    relative_scale_errors = errors[..., 3] - errors[..., 3].mean(1, keepdim=True)  # a common scale is harmless
    camera_loss = errors.abs() @ ground_truth.new_tensor(config.camera_weights)
    loss = (camera_loss + config.relative_scale_weight * relative_scale_errors.abs()).mean(1)
    if (view_count := projections.shape[1]) > 1:
        azimuth = torch.atan2(-view_direction[..., 2], -view_direction[..., 0])
        bins = torch.arange(_AZIMUTH_BIN_COUNT, device=projections.device) * 2 * torch.pi / _AZIMUTH_BIN_COUNT
        angle_errors = (azimuth[:, None] - azimuth[:, :, None])[..., None] - bins
        target = (config.azimuth_concentration * angle_errors.cos()).softmax(-1)
        off_diagonal = 1 - torch.eye(view_count, device=projections.device)
        log_likelihood = ((target * outputs.azimuths).sum(-1) * off_diagonal).sum((1, 2))
        loss = loss - config.azimuth_weight * log_likelihood / (view_count * (view_count - 1))
    return (loss * is_canonical).sum() / is_canonical.sum().clamp(min=1)
