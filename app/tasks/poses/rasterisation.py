"""Rasterisation of a mesh into a window of a camera's pixel grid, with lens distortion."""

import numpy as np

from scanmend.app.core.camera import Camera

_MIN_DEPTH = 1e-3
_OVERSAMPLING = 3
"""Pinhole samples per pixel along each axis, from which a distorted image is resampled."""
_MAX_OVERSAMPLED_PIXELS = 16_000_000
_BOUNDS_SAMPLE_COUNT = 17


def compute_pixel_bounds(camera: Camera, shape: tuple[int, int], vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the exclusive last (column, row) that camera-frame `vertices` (N x 3) and their faces cover.

    The bounds extend at most one image size beyond each edge of an image of `shape`.
    """
    points = vertices.clip((-np.inf, -np.inf, _MIN_DEPTH))
    if camera.distortion:
        # Straight edges bend, so they can leave the bounds of their projected vertices.
        rays = points[:, :2] / points[:, 2:]
        x, y = np.meshgrid(*np.linspace(rays.min(axis=0), rays.max(axis=0), _BOUNDS_SAMPLE_COUNT).T)
        points = np.column_stack([x.ravel(), y.ravel(), np.ones(x.size)])
    pixels, size = camera.project_points(points), np.array(shape[::-1])
    start = np.floor(pixels.min(axis=0).clip(-size, 2 * size)).astype(int)
    return start, np.ceil(pixels.max(axis=0).clip(-size, 2 * size)).astype(int) + 1


def rasterise_window(
    camera: Camera, triangles: np.ndarray, start: np.ndarray, stop: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the face index (or -1) and the inverse depth (or 0) of the pixels from `start` to `stop`.

    `triangles` is F x 3 x 3 in the camera frame; `start` and `stop` are (column, row).
    """
    from scanmend.inference.geometry.rasteriser import render_faces

    camera = camera.crop_intrinsics(*start.tolist())
    width, height = (stop - start).tolist()
    if not camera.distortion:
        return render_faces(triangles, np.column_stack([camera.matrix, np.zeros(3)]), (height, width))
    x, y = camera.compute_rays((height, width))
    area = max(float(np.ptp(x)) * camera.fx, 1) * max(float(np.ptp(y)) * camera.fy, 1)
    pinhole = camera.pinhole.scale_intrinsics(min(_OVERSAMPLING, (_MAX_OVERSAMPLED_PIXELS / area) ** 0.5))
    columns, rows = x * np.float32(pinhole.fx) + pinhole.cx, y * np.float32(pinhole.fy) + pinhole.cy
    pinhole_start = np.floor([columns.min(), rows.min()]).astype(int)
    pinhole_stop = np.ceil([columns.max(), rows.max()]).astype(int) + 1
    face_indices, inverse_depth = rasterise_window(pinhole, triangles, pinhole_start, pinhole_stop)
    samples = np.rint(rows).astype(int) - pinhole_start[1], np.rint(columns).astype(int) - pinhole_start[0]
    return face_indices[samples], inverse_depth[samples]
