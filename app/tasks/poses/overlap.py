"""Compare the silhouettes and extents of posed meshes."""

from collections.abc import Iterable

import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_library import MeshLibrary
from scanmend.app.tasks.poses.mesh_shape import load_shape
from scanmend.app.tasks.poses.rendering import render_pose

_MIN_DUPLICATE_IOU = 0.5


def find_duplicate_id(scan: Scan, library: MeshLibrary, pose: Pose, others: Iterable[Pose]) -> int:
    """Return the id of the pose in `others` that has mostly the same silhouette in `scan` as `pose`, or 0."""
    rendering = render_pose(scan, library.get_mesh(pose.object), pose.pose)
    silhouette = np.zeros(scan.shape, bool)
    silhouette[rendering.window] = rendering.depth > 0
    ious = {0: _MIN_DUPLICATE_IOU}
    for other in others:
        other_rendering = render_pose(scan, library.get_mesh(other.object), other.pose)
        intersection = int(np.count_nonzero(other_rendering.depth[silhouette[other_rendering.window]]))
        ious[other.id] = intersection / max(rendering.area + other_rendering.area - intersection, 1)
    return max(ious, key=ious.__getitem__)


def compute_adjacency(library: MeshLibrary, poses: list[Pose]) -> np.ndarray:
    """Return the N x N mask of the pairs of `poses` whose bounding spheres intersect. The diagonal is true."""
    boxes = [load_shape(library[pose.object]).compute_posed_box(pose.pose) for pose in poses]
    centres = np.reshape([box.centre for box in boxes], (-1, 3))
    radii = np.array([np.linalg.norm(box.size) / 2 for box in boxes])
    return np.linalg.norm(centres[:, None] - centres, axis=2) <= radii[:, None] + radii
