"""The 3D view of a voxel grid."""

from typing import Any

import numpy as np
from PySide6.QtCore import QPointF

from scanmend.app.core.palettes import YELLOW
from scanmend.app.core.voxel_grid import UNIT_CUBE, compute_voxel_centres
from scanmend.app.core.voxel_surface import extract_voxel_surface
from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.app.io.labels.polygons import fill_polygon
from scanmend.app.tasks.voxels.rendering import compute_face_colours
from scanmend.app.tasks.voxels.selection import cast_ray
from scanmend.widgets.tasks.voxels.grid_canvas import GridCanvas, GridContext
from scanmend.widgets.views.view_3d import BOX_EDGES, View3D

_FRUSTUM_EDGES = np.array([(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (2, 3), (3, 4), (4, 1)])
_GRID_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
_DEFAULT_SIDE_OFFSET = 0.65
_DEFAULT_UP_OFFSET = 0.6
"""The default view direction's sideways and upward components, relative to its frontal component."""
_OCCLUDING_CAMERA_DEPTH = -0.78
"""Frustums nearer the viewer than this, in grid edges from the grid's centre, are hidden."""
_BOUNDS_RGB = 52, 58, 68
_USED_CAMERA_RGB = 176, 150, 84
_UNUSED_CAMERA_RGB = 64, 66, 70


class VoxelView(View3D):
    """Displays a grid's surface in the unit cube, with its bounds, camera frustums and slice plane."""

    canvas: GridCanvas
    size_option = "voxel_size"

    def __init__(self, canvas: GridCanvas) -> None:
        super().__init__(canvas)
        self.is_showing_boxes = False
        self.is_showing_slice = False
        self._item: object = None
        canvas.grid_changed.connect(self._on_grid_changed)

    def get_default_orbit(self, grid_context: GridContext) -> OrbitCamera:
        """Return an elevated three-quarter view of the side of the grid that the first camera faces."""
        eye = grid_context.cameras[0, 0] if len(grid_context.cameras) else np.roll(np.abs(grid_context.up), 1)
        horizontal_direction = eye - grid_context.up * (eye @ grid_context.up) + 1e-3 * np.roll(grid_context.up, 1)
        front_axis = np.sign(horizontal_direction) * (
            np.abs(horizontal_direction) == np.abs(horizontal_direction).max()
        )
        direction = (
            front_axis
            + _DEFAULT_SIDE_OFFSET * np.cross(grid_context.up, front_axis)
            + _DEFAULT_UP_OFFSET * grid_context.up
        )
        return OrbitCamera.from_direction(direction, grid_context.up)

    def fit_to_content(self) -> None:
        self.set_viewpoint(self.get_default_orbit(self.canvas.grid_context))

    def cast_ray(self, grid: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the first occupied voxel of `grid` under `xy` and the empty voxel before it, or None."""
        assert self.orbit
        ray = self.orbit.compute_intrinsics(self.width(), self.height()).unproject_pixels(xy[:1], xy[1:], np.ones(1))[0]
        return cast_ray(grid, self.orbit.eye, self.orbit.axes @ ray)

    def map_voxel_to_position(self, voxel: tuple[int, int, int]) -> QPointF:
        """Return the widget position of the centre of `voxel`, an (x, y, z) index."""
        return QPointF(*self._project_voxels(np.array([voxel]))[0])

    def get_polygon_pixels(self, vertices: np.ndarray, *, include_occluded: bool) -> np.ndarray:
        """Return the flat indices of all occupied voxels whose centres project inside `vertices`."""
        assert self.canvas.grid is not None
        positions = np.floor(self._project_voxels(np.argwhere(self.canvas.grid))).astype(np.int64)
        pixels = np.where(
            ((positions >= 0) & (positions < self.size().toTuple())).all(axis=1), positions @ (1, self.width()), -1
        )
        return np.flatnonzero(self.canvas.grid)[np.isin(pixels, fill_polygon(vertices, (self.height(), self.width())))]

    def set_viewpoint(self, orbit: OrbitCamera) -> None:
        previous_cameras = self._find_visible_cameras()
        super().set_viewpoint(orbit)
        if self._find_visible_cameras() != previous_cameras:
            self.update_boxes()

    def update_boxes(self) -> None:
        """Rebuild the wireframes of the bounds, the frustums and the slice plane."""
        has_lines = self.canvas.grid is not None and (self.is_showing_boxes or self.is_showing_slice)
        self.set_overlay_actors("lines", [self._create_lines_actor] if has_lines else [])

    def _find_visible_cameras(self) -> list[int]:
        """Return the indices of the cameras that are not between the viewer and the object."""
        eyes = self.canvas.grid_context.cameras[:, 0]
        return np.flatnonzero(eyes @ self.orbit.axes[:, 2] > _OCCLUDING_CAMERA_DEPTH).tolist() if self.orbit else []

    def _project_voxels(self, voxels: np.ndarray) -> np.ndarray:
        assert self.orbit and self.canvas.grid is not None
        return self.orbit.project_points(
            compute_voxel_centres(voxels, UNIT_CUBE, len(self.canvas.grid)), self.width(), self.height()
        )[0]

    def _on_grid_changed(self) -> None:
        self.message = self.canvas.message
        if self.canvas.grid is not None and (self.orbit is None or self._item != self.canvas.grid_context.item):
            self._item, self.orbit = self.canvas.grid_context.item, self.get_default_orbit(self.canvas.grid_context)
        self.set_batches([] if self.canvas.grid is None else [self._create_surface_actor])
        self.update_boxes()

    def _create_surface_actor(self) -> Any:
        from scanmend.widgets.views.renderer import create_quads_actor

        canvas, grid = self.canvas, self.canvas.grid
        assert grid is not None
        surface = extract_voxel_surface(grid).smooth_vertices() if canvas.is_smooth else extract_voxel_surface(grid)
        colours = compute_face_colours(surface, grid, canvas.grid_context.up, smooth=canvas.is_smooth)
        return create_quads_actor(surface.compute_world_vertices(UNIT_CUBE, len(grid))[surface.quads], colours)

    def _create_lines_actor(self) -> Any:
        from scanmend.widgets.views.renderer import create_lines_actor

        canvas, grid_context = self.canvas, self.canvas.grid_context
        assert canvas.grid is not None
        plane = _GRID_CORNERS.copy()
        plane[:, canvas.axis] = (canvas.slice_index + 0.5) / len(canvas.grid) - 0.5
        wireframes = [(plane, BOX_EDGES, YELLOW)] if self.is_showing_slice else []
        if self.is_showing_boxes:
            wireframes.append((_GRID_CORNERS, BOX_EDGES, _BOUNDS_RGB))
            tints = [_USED_CAMERA_RGB if is_used else _UNUSED_CAMERA_RGB for is_used in grid_context.enabled_cameras]
            wireframes += [
                (grid_context.cameras[index], _FRUSTUM_EDGES, tints[index]) for index in self._find_visible_cameras()
            ]
        endpoints = np.concatenate([points[edges].reshape(-1, 3) for points, edges, _ in wireframes])
        colours = np.concatenate([np.tile(tint, (edges.size, 1)) for _, edges, tint in wireframes]).astype(np.uint8)
        return create_lines_actor(endpoints, np.arange(len(endpoints)).reshape(-1, 2), colours)
