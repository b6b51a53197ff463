"""Depth rendering of a posed CAD mesh with a scan's camera."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scanmend.app.core.camera import Camera, transform_points
from scanmend.app.core.scan import Scan
from scanmend.app.tasks.poses.mesh_library import CadMesh
from scanmend.app.tasks.poses.rasterisation import compute_pixel_bounds, rasterise_window


@dataclass(frozen=True, eq=False)
class Rendering:
    """A mesh rendered without occluders. The arrays cover only the rows and columns `window` of the scan."""

    window: tuple[slice, slice]
    depth: np.ndarray
    """In metres, and 0 outside the silhouette."""
    incidence_cosine: np.ndarray
    """The cosine between the surface normal and the optical axis."""
    face_indices: np.ndarray
    """The index of the visible face, and -1 outside the silhouette."""
    area: int
    """The pixel count of the whole silhouette, including any part beyond the scan's edges."""
    box: tuple[int, int, int, int]
    """The (x, y, width, height) of the whole silhouette, or -1 for each if it is empty."""

    def expand_depth(self, shape: tuple[int, int]) -> np.ndarray:
        """Return `depth` padded with zeros to the scan's `shape`."""
        depth = np.zeros(shape, np.float32)
        depth[self.window] = self.depth
        return depth


def render_pose(scan: Scan, mesh: CadMesh, pose: np.ndarray) -> Rendering:
    """Render `mesh` at the 4 x 4 model-to-camera `pose` with the camera of `scan`. The result is cached."""
    return _render_mesh(scan.camera, scan.shape, mesh, np.asarray(pose, float).tobytes())


@lru_cache(maxsize=128)
def _render_mesh(camera: Camera, shape: tuple[int, int], mesh: CadMesh, pose_bytes: bytes) -> Rendering:
    vertices, faces = mesh.geometry
    vertices_camera = transform_points(np.frombuffer(pose_bytes).reshape(4, 4), vertices)
    triangles = vertices_camera[faces]
    start, stop = compute_pixel_bounds(camera, shape, vertices_camera)
    face_indices, inverse_depth = rasterise_window(camera, triangles, start, stop)
    rows, columns = np.nonzero(inverse_depth)
    box = (-1, -1, -1, -1)
    if len(rows):
        left, top = int(columns.min() + start[0]), int(rows.min() + start[1])
        box = left, top, int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1

    window_start, window_stop = start.clip(0, shape[::-1]), stop.clip(0, shape[::-1])
    crop_start, crop_stop = np.maximum(window_start - start, 0), np.maximum(window_stop - start, 0)
    crop = np.s_[crop_start[1] : crop_stop[1], crop_start[0] : crop_stop[0]]
    inverse_depth = inverse_depth[crop]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    face_cosines = (np.abs(normals[:, 2]) / (np.linalg.norm(normals, axis=1) + 1e-30)).astype(np.float32)
    return Rendering(
        window=np.s_[window_start[1] : window_stop[1], window_start[0] : window_stop[0]],
        depth=np.divide(1, inverse_depth, out=np.zeros_like(inverse_depth), where=inverse_depth > 0),
        incidence_cosine=face_cosines[face_indices[crop]],
        face_indices=face_indices[crop].copy(),
        area=len(rows),
        box=box,
    )
