"""A software z-buffer rasteriser for triangle meshes."""

import numpy as np

from scanmend.inference.geometry.kernels import compiled


def render_faces(
    triangles: np.ndarray, projection: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Render F x 3 x 3 `triangles` with a 3 x 4 `projection` into an image of (height, width) `shape`.

    Returns each pixel's triangle index (-1 for none) and inverse depth (0 for none). A triangle with a vertex behind
    the camera is skipped.
    """
    return rasterise_triangles(
        (triangles.reshape(-1, 3) @ projection[:, :3].T + projection[:, 3]).reshape(-1, 3, 3), *shape
    )


@compiled
def rasterise_triangles(projected: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Like `render_faces`, for F x 3 x 3 `projected` triangles whose vertices are (column, row, 1) times depth."""
    face_indices, inverse_depth = np.full((height, width), -1, np.int32), np.zeros((height, width), np.float32)
    xs, ys, corner_inverse_depths = np.empty(3), np.empty(3), np.empty(3)
    for face in range(len(projected)):
        for corner in range(3):
            corner_inverse_depths[corner] = 1 / projected[face, corner, 2]
            xs[corner], ys[corner] = (
                projected[face, corner, 0] * corner_inverse_depths[corner],
                projected[face, corner, 1] * corner_inverse_depths[corner],
            )
        doubled_area = (xs[1] - xs[0]) * (ys[2] - ys[0]) - (xs[2] - xs[0]) * (ys[1] - ys[0])
        if (
            abs(doubled_area) < 1e-9
            or min(corner_inverse_depths[0], corner_inverse_depths[1], corner_inverse_depths[2]) <= 0
        ):
            continue
        gradient_x = (
            (corner_inverse_depths[1] - corner_inverse_depths[0]) * (ys[2] - ys[0])
            - (corner_inverse_depths[2] - corner_inverse_depths[0]) * (ys[1] - ys[0])
        ) / doubled_area
        gradient_y = (
            (corner_inverse_depths[2] - corner_inverse_depths[0]) * (xs[1] - xs[0])
            - (corner_inverse_depths[1] - corner_inverse_depths[0]) * (xs[2] - xs[0])
        ) / doubled_area
        top, bottom = min(ys[0], ys[1], ys[2]), max(ys[0], ys[1], ys[2])
        for y in range(max(int(np.ceil(top)), 0), min(int(np.ceil(bottom)), height)):
            left, right = 1e9, -1e9
            for corner in range(3):
                if (ys[corner] <= y) != (ys[corner - 1] <= y):
                    crossing = xs[corner] + (y - ys[corner]) * (xs[corner - 1] - xs[corner]) / (
                        ys[corner - 1] - ys[corner]
                    )
                    left, right = min(left, crossing), max(right, crossing)
            for x in range(max(int(np.ceil(left)), 0), min(int(np.ceil(right)), width)):
                pixel_inverse_depth = corner_inverse_depths[0] + gradient_x * (x - xs[0]) + gradient_y * (y - ys[0])
                if pixel_inverse_depth > inverse_depth[y, x]:
                    inverse_depth[y, x], face_indices[y, x] = pixel_inverse_depth, face
    return face_indices, inverse_depth
