"""Rendering of voxel grids and image sets, for the window and for reports."""

from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.core.colours import BACKGROUND_COLOUR
from scanmend.app.core.image_set import ImageSet, Mosaic
from scanmend.app.core.palettes import YELLOW
from scanmend.app.core.voxel_grid import OCCUPIED, UNIT_CUBE
from scanmend.app.core.voxel_surface import VoxelSurface, extract_voxel_surface
from scanmend.app.visualization.overlays import ERROR_COLOURS
from scanmend.inference.voxels.views import GridBounds, make_orbit_cameras

_OCCUPIED_COLOUR = (150, 196, 228)
_COLOUR_TABLE = np.zeros((256, 3), np.float32)
_COLOUR_TABLE[1 : len(ERROR_COLOURS) + 1] = list(ERROR_COLOURS.values())
_COLOUR_TABLE[OCCUPIED] = _OCCUPIED_COLOUR
_THUMBNAIL_AZIMUTH, _THUMBNAIL_ELEVATION, _THUMBNAIL_DISTANCE = 1.0, 0.5, 3.6
"""In radians, and in grid edge lengths."""
_THUMBNAIL_FOCAL_RATIO = 2.2
_FRUSTUM_DEPTH, _FRUSTUM_RADIUS = 0.09, 0.055
"""In grid edge lengths."""
_INACTIVE_DIMMING_DIVISOR = 3
_PIXELS_PER_CONTOUR_WIDTH = 700


@dataclass(frozen=True, kw_only=True)
class _ShadingConfig:
    """The lighting of a voxel surface. Intensities are fractions of the base colour."""

    light_direction: tuple[float, float, float] = (0.25, 0.8, 0.5)
    """With Y up."""
    ambient_intensity: float = 0.74
    key_intensity: float = 0.24
    fill_intensity: float = 0.05
    occlusion_onset: float = 1.4
    """The ambient occlusion factor is this minus the occupied fraction of a corner's neighbourhood, at most 1."""
    checker_contrast: float = 0.025
    """The difference between adjacent voxels, which keeps them distinct on a flat face."""


_SHADING = _ShadingConfig()


def compute_face_colours(surface: VoxelSurface, grid: np.ndarray, up: np.ndarray, *, smooth: bool) -> np.ndarray:
    """Return Q x 4 x 3 uint8 RGB colours for the quad corners of `surface`, lit from the axis `up`.

    `grid` contains labels or error codes. `smooth` selects interpolated normals instead of flat faces.
    """
    intensities = _compute_shading(surface, grid, up, smooth=smooth)[..., None]
    return np.minimum(_COLOUR_TABLE[grid.ravel()[surface.voxel_indices], None] * intensities, 255).astype(np.uint8)


def render_thumbnail(grid: np.ndarray, size: int = 400) -> np.ndarray:
    """Render `grid`, with Y up, from an oblique direction to a `size` x `size` x 3 uint8 RGB image."""
    from scanmend.inference.geometry.rasteriser import render_faces

    surface, focal_length = extract_voxel_surface(grid), _THUMBNAIL_FOCAL_RATIO * size
    intrinsics = np.array([[focal_length, 0, size / 2], [0, focal_length, size / 2], [0, 0, 1]])
    pose = make_orbit_cameras(*np.array([[_THUMBNAIL_AZIMUTH], [_THUMBNAIL_ELEVATION], [_THUMBNAIL_DISTANCE]]))[0]
    triangles = surface.compute_world_vertices(UNIT_CUBE, len(grid))[surface.triangles]
    triangle_indices = render_faces(triangles, intrinsics @ pose, (size, size))[0]
    quad_colours = compute_face_colours(surface, grid, np.array([0, 1, 0]), smooth=False).mean(axis=1)
    return np.vstack([quad_colours, BACKGROUND_COLOUR]).astype(np.uint8)[triangle_indices // 2]


def render_silhouettes(
    image_set: ImageSet, grid: np.ndarray, bounds: GridBounds, cameras: dict[int, np.ndarray]
) -> dict[int, np.ndarray]:
    """Return the boolean silhouette of `grid`, within `bounds`, for each 3 x 4 projection in `cameras`."""
    from scanmend.inference.geometry.rasteriser import render_faces

    surface = extract_voxel_surface(grid)
    triangles = surface.compute_world_vertices(bounds, len(grid))[surface.triangles]
    return {
        index: render_faces(triangles, projection, image_set.photos[index].size[::-1])[0] >= 0
        for index, projection in cameras.items()
    }


def compute_frustum(projection: np.ndarray, image_size: tuple[int, int], bounds: GridBounds) -> np.ndarray:
    """Return the 5 x 3 apex and corners of a camera's frustum, in the frame where `bounds` is the unit cube.

    `projection` is 3 x 4 and `image_size` is (width, height). The apex is moved to within distance 1 of the origin.
    """
    unprojection, (width, height) = np.linalg.inv(projection[:, :3]), image_size
    apex = (-unprojection @ projection[:, 3] - bounds.centre) / bounds.side
    rays = np.array([(0, 0, 1), (width, 0, 1), (width, height, 1), (0, height, 1)]) @ unprojection.T
    offsets = rays - rays.mean(axis=0)
    corners = _FRUSTUM_DEPTH * projection[2, :3] + _FRUSTUM_RADIUS * offsets / np.linalg.norm(offsets, axis=1).max()
    return np.vstack([np.zeros(3), corners]) + apex * min(1 / np.linalg.norm(apex), 1)


def draw_mosaic(image_set: ImageSet, mosaic: Mosaic, silhouettes: dict[int, np.ndarray]) -> np.ndarray:
    """Return `mosaic` as RGBA, with inactive images dimmed and the contours of `silhouettes` (by image index) drawn."""
    image = mosaic.to_rgba()
    line_width = max(image_set.shape) // _PIXELS_PER_CONTOUR_WIDTH + 1
    for index in range(len(image_set.photos)):
        tile = image_set.get_tile(image, index)
        if index not in image_set.active_indices:
            tile[..., :3] //= _INACTIVE_DIMMING_DIVISOR
        if index in silhouettes:
            contours = cv2.findContours(silhouettes[index].view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
            tile[:] = cv2.drawContours(tile.copy(), contours, -1, (*YELLOW, 255), line_width)
    return image


def _compute_shading(surface: VoxelSurface, grid: np.ndarray, up: np.ndarray, *, smooth: bool) -> np.ndarray:
    """Return Q x 4 intensities for the quad corners of `surface`: diffuse lighting with ambient occlusion."""
    corners = surface.corners[surface.quads]
    normals = np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])[:, None].repeat(4, axis=1)
    if smooth:
        sums = [np.bincount(surface.quads.ravel(), normals[..., axis].ravel()) for axis in range(3)]
        normals = np.column_stack(sums)[surface.quads]
    normals /= np.linalg.norm(normals, axis=2, keepdims=True) + 1e-9
    light = np.roll(_SHADING.light_direction, int(np.abs(up).argmax()) - 1) * up.sum()
    intensities = (
        _SHADING.ambient_intensity
        + _SHADING.key_intensity * normals @ light
        + _SHADING.fill_intensity * np.abs(normals @ np.roll(light, 1))
    )
    counts = np.pad(grid > 0, 2).view(np.uint8)
    for axis in range(3):  # sums the 4 x 4 x 4 voxels around each corner
        shifted_counts = [counts.take(np.arange(len(grid) + 1) + shift, axis) for shift in range(4)]
        counts = np.sum(shifted_counts, axis=0, dtype=np.uint8)
    occupied_fractions = counts[*np.rint(surface.corners).astype(int).T][surface.quads] / 4**3
    intensities = intensities * np.minimum(_SHADING.occlusion_onset - occupied_fractions, 1)
    if smooth:
        return intensities
    parities = np.sum(np.unravel_index(surface.voxel_indices, grid.shape), axis=0) % 2
    return intensities * (1 + _SHADING.checker_contrast * parities[:, None])
