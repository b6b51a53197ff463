"""Precompute the silhouettes of a mesh, for matching and refinement against image contours."""

from typing import NamedTuple

import cv2
import numpy as np

from scanmend.inference.geometry.rasteriser import rasterise_triangles

CONTOUR_POINT_COUNT = 96
MATCH_CONTOUR_COUNT = 48
MATCH_INTERIOR_COUNT = 16
_RESOLUTION = 176
_MARGIN = 4
_MIN_CONTOUR_LENGTH = 16
"""Shorter contours, in rendered pixels, are gaps between triangles or details that no scan resolves."""
_NORMAL_CONCENTRATION = 8
_RARITY_EXPONENT = 0.6
_MAX_MATCH_VIEWS = 64
_CHAMFER_RESOLUTION = 48
_MIN_CHAMFER_DISTANCE = 0.45
"""Silhouettes that are closer, in pixels at `_CHAMFER_RESOLUTION`, share one matching template."""


class Silhouettes(NamedTuple):
    """Orthographic silhouettes. Lengths are in diameters from the mesh's centre, so they hold at any scale."""

    view_directions: np.ndarray
    """V x 3 unit vectors on a hemisphere. The opposite direction has the same contour."""
    contours: np.ndarray
    """V x `CONTOUR_POINT_COUNT` x 7: a point, its outward unit normal and its weight. A view's weights sum to 1."""
    silhouette_areas: np.ndarray
    """V areas, in square diameters."""
    match_frames: np.ndarray
    """M x 4 x 4 mesh-to-view transforms of distinct views, the most useful first. The origin is a surface point."""
    match_points: np.ndarray
    """M x (`MATCH_CONTOUR_COUNT` + `MATCH_INTERIOR_COUNT`) x 3: x and y in the view, and the contour normal's angle."""


class _View(NamedTuple):
    rotation: np.ndarray
    depth: np.ndarray
    """`_RESOLUTION` x `_RESOLUTION`, in diameters from the centre; NaN outside the silhouette."""
    contour: np.ndarray
    """As one view of `Silhouettes.contours`, but in the view's frame."""


def build_silhouettes(vertices: np.ndarray, faces: np.ndarray, view_directions: np.ndarray) -> Silhouettes:
    """Render a mesh along V x 3 `view_directions`. `vertices` are in diameters from the centre."""
    pixel_size = 2 * np.linalg.norm(vertices, axis=1).max() / (_RESOLUTION - 2 * _MARGIN)
    rotations = np.linalg.svd(view_directions[:, None])[2][:, [1, 2, 0]]
    rotations[:, 2] = view_directions
    rotations[:, 1] = np.cross(rotations[:, 2], rotations[:, 0])
    contours, areas, used_rotations = [], [], []
    for rotation in rotations:
        if view := _render_view(vertices, faces, rotation, pixel_size):
            contours.append(view.contour)
            areas.append(np.count_nonzero(view.depth == view.depth) * pixel_size**2)
            used_rotations.append(rotation)
    rotations, view_contours = np.array(used_rotations), np.array(contours)
    both_sides = np.concatenate([rotations, np.diag([1, -1, -1]) @ rotations])
    outlines = np.concatenate([view_contours[..., :2], view_contours[..., :2] * (1, -1)])
    match_views = (
        _render_view(vertices, faces, both_sides[index], pixel_size)
        for index in _select_distinct_views(outlines, np.tile(areas, 2))
    )
    frames, points = zip(*(_build_match_template(view, pixel_size) for view in match_views if view), strict=True)
    view_contours[..., :3] = view_contours[..., :3] @ rotations
    view_contours[..., 3:6] = view_contours[..., 3:6] @ rotations
    return Silhouettes(
        np.ascontiguousarray(rotations[:, 2]),
        view_contours.astype(np.float32),
        np.array(areas),
        np.array(frames),
        np.array(points),
    )


def _render_view(vertices: np.ndarray, faces: np.ndarray, rotation: np.ndarray, pixel_size: float) -> _View | None:
    """Render along the last row of `rotation`. Return None if the silhouette is empty, as for a sheet seen edge-on."""
    projected = vertices @ rotation.T
    # The rasteriser interpolates 1 / z, so this z makes the projection orthographic.
    projected[:, 2] = 1 / (2 - projected[:, 2])
    projected[:, :2] = (projected[:, :2] / pixel_size + _RESOLUTION / 2) * projected[:, 2:]
    face_indices, inverse_depth = rasterise_triangles(projected[faces], _RESOLUTION, _RESOLUTION)
    mask = (face_indices >= 0).view(np.uint8)
    chains = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    if not (chains := [chain for chain in chains if len(chain) >= _MIN_CONTOUR_LENGTH]):
        return None
    pixels = np.concatenate(chains)[:, 0]
    columns, rows = pixels[np.arange(CONTOUR_POINT_COUNT) * len(pixels) // CONTOUR_POINT_COUNT].T
    blurred = cv2.GaussianBlur(mask.astype(np.float32), (7, 7), 1.4)
    angles = np.arctan2(
        blurred[rows - 1, columns] - blurred[rows + 1, columns], blurred[rows, columns - 1] - blurred[rows, columns + 1]
    )
    normals = np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
    depth = np.where(mask, 2 - inverse_depth, np.nan)
    # A boundary pixel's centre is half a pixel inside the contour, on average.
    xy = (np.column_stack([columns, rows]) + normals[:, :2] / 2 - _RESOLUTION / 2) * pixel_size
    # The few points at the ends of a rod are all that fixes its position along the axis.
    weights = np.exp(_NORMAL_CONCENTRATION * (normals @ normals.T - 1)).sum(axis=1) ** -_RARITY_EXPONENT
    return _View(rotation, depth, np.column_stack([xy, depth[rows, columns], normals, weights / weights.sum()]))


def _select_distinct_views(outlines: np.ndarray, areas: np.ndarray) -> list[int]:
    """Return indices into V x N x 2 `outlines`, by farthest-point sampling of the chamfer distance.

    Large silhouettes come first, because parts mostly lie flat.
    """
    centred = outlines - outlines.mean(axis=1, keepdims=True)
    aligned = centred @ _compute_principal_rotations(centred)
    half_size = _CHAMFER_RESOLUTION / 2
    pixels = (aligned * (half_size - 1) / np.abs(aligned).max() + half_size).astype(int)
    priors = (areas / areas.max()) ** 2
    distances = np.full(len(outlines), np.inf)
    selected = [int(areas.argmax())]
    while len(selected) < _MAX_MATCH_VIEWS:
        canvas = np.ones((_CHAMFER_RESOLUTION, _CHAMFER_RESOLUTION), np.uint8)
        canvas[*pixels[selected[-1]].T] = 0
        distance_map = cv2.distanceTransform(canvas, cv2.DIST_L2, 3)
        chamfers = [
            table[pixels[..., 0], pixels[..., 1]].mean(axis=1) for table in (distance_map, distance_map[::-1, ::-1])
        ]
        distances = np.minimum(distances, np.minimum(*chamfers) * priors)
        if distances.max() < _MIN_CHAMFER_DISTANCE:
            break
        selected.append(int(distances.argmax()))
    return selected


def _compute_principal_rotations(outlines: np.ndarray) -> np.ndarray:
    """Return V x 2 x 2 rotations whose columns are the principal axes of V x N x 2 centred `outlines`."""
    axes = np.linalg.eigh(outlines.mT @ outlines)[1]
    axes[:, :, 0] *= np.linalg.det(axes)[:, None]
    return axes


def _build_match_template(view: _View, pixel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Return one element of `Silhouettes.match_frames` and one of `Silhouettes.match_points`."""
    mask = (view.depth == view.depth).view(np.uint8)
    rows, columns = np.nonzero(mask)
    interior = (np.column_stack([columns, rows]) - _RESOLUTION / 2) * pixel_size
    # The origin is where the matcher reads the scan's depth, so it must be well inside the silhouette.
    clearances = cv2.distanceTransform(mask, cv2.DIST_L2, 3)[rows, columns] * pixel_size
    anchor = np.argmax(np.minimum(clearances, 0.06) - 0.1 * np.linalg.norm(interior, axis=1))
    origin = np.append(interior[anchor], view.depth[rows[anchor], columns[anchor]])
    frame = np.eye(4)
    frame[:3] = np.column_stack([view.rotation, -origin])
    quantiles = (np.arange(MATCH_CONTOUR_COUNT) + 0.5) / MATCH_CONTOUR_COUNT
    contour = view.contour[np.searchsorted(np.cumsum(view.contour[:, 6]), quantiles)]
    interior = interior[((np.arange(MATCH_INTERIOR_COUNT) + 0.5) / MATCH_INTERIOR_COUNT * len(interior)).astype(int)]
    angles = np.append(np.arctan2(contour[:, 4], contour[:, 3]), np.zeros(MATCH_INTERIOR_COUNT))
    return frame, np.column_stack([np.concatenate([contour[:, :2], interior]) - origin[:2], angles])
