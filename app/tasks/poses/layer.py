"""The poses layer. Its pixels are each part's visible mask, and its metadata contains the poses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scanmend.app.core.camera import transform_points
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import POSES
from scanmend.app.core.parts import Box3D
from scanmend.app.core.scan import Scan
from scanmend.app.tasks.poses.mesh_library import MeshLibrary
from scanmend.app.tasks.poses.rendering import render_pose

LAYER = POSES.name
_OCCLUSION_DIAGONAL_RATIO = 0.1
_MAX_OCCLUSION_METRES = 0.015
"""A point occludes a mesh if it is in front by this (BOP's tolerance), or by that fraction of the diagonal if less."""
_MIN_OCCLUSION_SPACINGS = 4
"""The lower limit of that distance, in point spacings."""
_UNOCCLUDED_FRACTION = 0.9
"""For the picking order, a part with at least this visible fraction is unoccluded."""


@dataclass(frozen=True, eq=False)
class Pose:
    """One instance of a CAD mesh in a scan."""

    object: str
    """The stem of the mesh's file name."""
    pose: np.ndarray
    """The 4 x 4 transform from the mesh file's frame, scaled to metres, to the camera frame."""
    id: int = 0
    """The instance id, which is the value of its pixels in the layer."""
    score: float | None = None
    """The confidence from 0 to 1, or None for ground truth."""
    visible: float = 1.0
    """The visible fraction of the silhouette."""
    residual_m: float = 0.0
    """The median distance in metres from the instance's points to the mesh surface."""

    @property
    def effective_score(self) -> float:
        """`score`, or 1 if there is none."""
        return 1.0 if self.score is None else self.score

    def to_json(self) -> dict[str, Any]:
        """Return the entry for a `.poses.json` file."""
        return {
            "id": self.id,
            "object": self.object,
            "score": round(self.effective_score, 4),
            "pose": self.pose.tolist(),
            "visible": round(self.visible, 4),
            "residual_m": round(self.residual_m, 6),
        }


def compute_visible_masks(scan: Scan, library: MeshLibrary, poses: list[Pose]) -> tuple[np.ndarray, list[Pose]]:
    """Return the H x W instance ids of the visible pixels, and `poses` with `visible` and `residual_m` computed.

    Where meshes overlap, the one nearest to the scan's point takes the pixel; without a point, the frontmost does.
    """
    instance_ids = np.zeros(scan.shape, np.uint16)
    min_depth_errors = np.full(scan.shape, np.inf, np.float32)
    renderings = [render_pose(scan, library.get_mesh(pose.object), pose.pose) for pose in poses]
    for pose, rendering in zip(poses, renderings, strict=True):
        diagonal = float(np.linalg.norm(library[pose.object].box.size))
        tolerance = min(_OCCLUSION_DIAGONAL_RATIO * diagonal, _MAX_OCCLUSION_METRES)
        tolerance = max(tolerance, _MIN_OCCLUSION_SPACINGS * scan.point_spacing)
        window = rendering.window
        measured_depth = scan.depth[window]
        depth_errors = np.abs(rendering.depth - measured_depth)
        is_unoccluded = (rendering.depth - measured_depth < tolerance) | (measured_depth == 0)
        is_assigned = (rendering.depth > 0) & is_unoccluded & (depth_errors < min_depth_errors[window])
        instance_ids[window][is_assigned] = pose.id
        min_depth_errors[window][is_assigned] = depth_errors[is_assigned]
    measured_poses = []
    for pose, rendering in zip(poses, renderings, strict=True):
        window = rendering.window
        mask = instance_ids[window] == pose.id
        residuals = (min_depth_errors[window].clip(max=1) * rendering.incidence_cosine)[mask & scan.valid[window]]
        residual = float(np.median(residuals)) if len(residuals) else 0.0
        measured_poses.append(replace(pose, visible=int(mask.sum()) / max(rendering.area, 1), residual_m=residual))
    return instance_ids, measured_poses


def replace_poses(metadata: LayerMetadata, poses: list[Pose]) -> LayerMetadata:
    """Return `metadata` with `poses` as its only instances."""
    return replace(
        metadata,
        classes={pose.id: pose.object for pose in poses},
        attributes={pose.id: _encode_attributes(pose) for pose in poses},
    )


def create_pose_layer(
    scan: Scan, library: MeshLibrary, poses: list[Pose], metadata: LayerMetadata
) -> tuple[np.ndarray, LayerMetadata]:
    """Return the layer of `poses` in `scan`: the H x W visible instance ids, and `metadata` with those poses."""
    instance_ids, measured_poses = compute_visible_masks(scan, library, poses)
    return instance_ids, replace_poses(metadata, measured_poses)


def get_poses(metadata: LayerMetadata) -> list[Pose]:
    """Return the poses that the layer's `metadata` stores."""
    return [
        Pose(
            object=metadata.classes[instance_id],
            pose=np.array(attributes["pose"]),
            id=instance_id,
            score=attributes.get("score"),
            visible=attributes.get("visible", 1.0),
            residual_m=attributes.get("residual_m", 0.0),
        )
        for instance_id, attributes in metadata.attributes.items()
    ]


def compute_amodal_box(pose: Pose, library: MeshLibrary) -> Box3D:
    """Return the bounding box of the whole mesh at `pose`, including occluded parts, in the camera frame."""
    box = library.get_mesh(pose.object).box
    return Box3D(transform_points(pose.pose, box.centre), box.size, pose.pose[:3, :3] @ box.axes)


def sort_by_picking_order(poses: list[Pose], library: MeshLibrary) -> list[Pose]:
    """Sort `poses` by decreasing visible fraction, rounded to tenths, and then by increasing depth."""

    def compute_sort_key(pose: Pose) -> tuple[float, float]:
        return -round(min(pose.visible, _UNOCCLUDED_FRACTION), 1), compute_amodal_box(pose, library).centre[2]

    return sorted(poses, key=compute_sort_key)


def _encode_attributes(pose: Pose) -> Mapping[str, Any]:
    """Return the instance attributes that label files store for `pose`. `get_poses` is the inverse."""
    attributes = {"pose": pose.pose.tolist(), "visible": pose.visible, "residual_m": pose.residual_m}
    return attributes if pose.score is None else attributes | {"score": pose.score}
