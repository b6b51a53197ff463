"""Labels for the other tasks, derived from a scan's poses."""

import cv2
import numpy as np

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import ARTEFACTS, PARTS
from scanmend.app.core.scan import Scan
from scanmend.app.io.labels.entries import Layers
from scanmend.app.tasks.poses.layer import get_poses
from scanmend.app.tasks.poses.mesh_library import MeshLibrary
from scanmend.app.tasks.poses.rendering import render_pose
from scanmend.inference.label_values import ARTEFACT, KEEP, UNKNOWN, UNKNOWN_PART

_MAX_INLIER_DEVIATION = 2.5
_MIN_ARTEFACT_DEVIATION = 6
"""Both are multiples of the part's median residual, or of the point spacing if that is larger."""
_BOUNDARY_KERNEL_SIZE = 5
"""A pixel is on a part's boundary, and never an artefact, if a square this wide around it has several ids."""


def _compute_depth_offsets(
    scan: Scan, library: MeshLibrary, instance_ids: np.ndarray, metadata: LayerMetadata
) -> np.ndarray:
    """Return each point's offset from the CAD surface on its ray, as H x W metres: negative behind, NaN off parts.

    `instance_ids` (H x W) and `metadata` are the poses layer of `scan`.
    """
    deviation = np.full(scan.shape, np.nan, np.float32)
    for pose in get_poses(metadata):
        rendering = render_pose(scan, library.get_mesh(pose.object), pose.pose)
        window = rendering.window
        mask = (instance_ids[window] == pose.id) & scan.valid[window] & (rendering.depth > 0)
        deviation[window][mask] = ((rendering.depth - scan.depth[window]) * rendering.incidence_cosine)[mask]
    return deviation


def derive_layers(scan: Scan, library: MeshLibrary, instance_ids: np.ndarray, metadata: LayerMetadata) -> Layers:
    """Derive a parts and an artefacts layer from the poses layer `instance_ids` (H x W) and `metadata`.

    Parts are the visible masks other than containers, and artefacts are points behind a fitted surface. Any other point
    could be on an object that has no mesh, so it is unknown in the artefacts layer, and the parts layer is a draft.
    """
    deviation = _compute_depth_offsets(scan, library, instance_ids, metadata)
    noise_by_id = np.full(max(metadata.classes, default=0) + 1, scan.point_spacing, np.float32)
    for pose in get_poses(metadata):
        noise_by_id[pose.id] = max(pose.residual_m, scan.point_spacing)
    noise = noise_by_id[instance_ids]
    kernel = np.ones((_BOUNDARY_KERNEL_SIZE, _BOUNDARY_KERNEL_SIZE), np.uint8)
    is_interior = cv2.erode(instance_ids, kernel) == cv2.dilate(instance_ids, kernel)
    artefacts = scan.valid * np.uint8(UNKNOWN)
    artefacts[np.abs(deviation) < _MAX_INLIER_DEVIATION * noise] = KEEP
    artefacts[(deviation < -_MIN_ARTEFACT_DEVIATION * noise) & is_interior] = ARTEFACT
    meshes = {part_id: library[metadata.classes[part_id]] for part_id in np.unique(instance_ids).tolist() if part_id}
    classes = {part_id: mesh.display_name for part_id, mesh in meshes.items() if not mesh.is_container}
    part_ids = np.where(artefacts == ARTEFACT, np.uint16(UNKNOWN_PART), instance_ids)
    part_ids[~np.isin(instance_ids, [*classes])] = 0
    return {
        ARTEFACTS.name: (artefacts, LayerMetadata("poses")),
        PARTS.name: (part_ids, LayerMetadata("poses", classes=classes)),
    }
