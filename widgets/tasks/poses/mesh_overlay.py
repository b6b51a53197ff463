"""An overlay of posed meshes: solid, translucent or as outlines."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QPoint
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QWidget

from scanmend.app.core.camera import Camera, transform_points
from scanmend.app.core.colours import Colour
from scanmend.app.editing.screen_projection import ScreenProjection
from scanmend.app.tasks.poses.layer import Pose
from scanmend.app.tasks.poses.mesh_library import CadMesh
from scanmend.app.tasks.poses.mesh_shape import load_shape
from scanmend.app.visualization.mesh_overlay import ScreenMesh, render_mesh_overlay
from scanmend.widgets.views.canvas import ActorBuilder, Overlay
from scanmend.widgets.views.image_view import ImageView
from scanmend.widgets.views.projection import get_projection

_LIGHT_DIRECTION = 0.3, 0.4, 0.87
_AMBIENT_INTENSITY = 0.45
_DIFFUSE_INTENSITY = 0.55
_MAX_COARSE_SIZE_PX = 40
"""A mesh that is smaller on screen is drawn with fewer faces."""


class MeshInstance(NamedTuple):
    """One mesh to draw. It compares by value, so that an unchanged overlay is not drawn again."""

    mesh: CadMesh
    pose_bytes: bytes
    colour: Colour
    is_selected: bool

    @classmethod
    def from_pose(cls, mesh: CadMesh, pose: Pose, colour: Colour, *, is_selected: bool = False) -> MeshInstance:
        """Create the instance of `mesh` at `pose`."""
        return cls(mesh, np.asarray(pose.pose, float).tobytes(), colour, is_selected)

    @property
    def matrix(self) -> np.ndarray:
        """The 4 x 4 pose."""
        return np.frombuffer(self.pose_bytes).reshape(4, 4)


@dataclass(frozen=True)
class MeshOverlay(Overlay):
    """Paints `instances` over the image or the points, which they do not hide, unless `is_solid`."""

    instances: tuple[MeshInstance, ...]
    camera: Camera
    fill_opacity: float = 0
    is_solid: bool = False
    """Whether a 3D view draws opaque meshes among the points. A 2D view then paints only outlines."""
    _image_cache: dict[QWidget, tuple[object, list[tuple[QPoint, QImage]]]] = field(default_factory=dict, compare=False)

    def paint(self, painter: QPainter, view: QWidget) -> None:
        if self.is_solid and not isinstance(view, ImageView):
            return
        projection, size = get_projection(view, self.camera), (view.width(), view.height())
        if view not in self._image_cache or self._image_cache[view][0] != (projection, size):
            # A container is a separate layer without a fill, so that it neither hides nor tints its contents.
            layers = (
                ([instance for instance in self.instances if instance.mesh.is_container], 0),
                ([instance for instance in self.instances if not instance.mesh.is_container], self.fill_opacity),
            )
            images = [_render_layer(instances, projection, size, opacity) for instances, opacity in layers if instances]
            self._image_cache[view] = (projection, size), images
        for position, image in self._image_cache[view][1]:
            painter.drawImage(position, image)

    def get_actor_builders(self) -> Sequence[ActorBuilder]:
        return [partial(_create_solid_actor, instance) for instance in self.instances] if self.is_solid else []


def _render_layer(
    instances: Sequence[MeshInstance], projection: ScreenProjection, view_size: tuple[int, int], fill_opacity: float
) -> tuple[QPoint, QImage]:
    meshes = []
    for instance in instances:
        shape, matrix = load_shape(instance.mesh), instance.matrix
        corners = projection.project_points(transform_points(matrix, shape.box.corners))[0]
        if (corners.max(axis=0) < 0).any() or (corners.min(axis=0) > view_size).any():
            continue
        if np.ptp(corners, axis=0).max() < _MAX_COARSE_SIZE_PX:
            shape = shape.coarse
        positions, depths = projection.project_points(transform_points(matrix, shape.vertices))
        normals = shape.normals @ (matrix[:3, :3].T @ projection.axes)
        meshes.append(ScreenMesh(positions, depths, shape.faces, normals, instance.colour, instance.is_selected))
    if not meshes:
        return QPoint(), QImage()
    pixels, origin = render_mesh_overlay(meshes, view_size, fill_opacity)
    image = QImage(pixels.data, pixels.shape[1], pixels.shape[0], QImage.Format.Format_RGBA8888_Premultiplied)
    return QPoint(*origin.tolist()), image.copy()


def _create_solid_actor(instance: MeshInstance) -> Any:
    """Create the actor of `instance`. Its vertices are not shared, for flat shading."""
    from scanmend.widgets.views.renderer import create_mesh_actor

    shape, matrix = load_shape(instance.mesh), instance.matrix
    corners = transform_points(matrix, shape.vertices)[shape.faces].reshape(-1, 3)
    intensities = _AMBIENT_INTENSITY + _DIFFUSE_INTENSITY * np.abs(shape.normals @ matrix[:3, :3].T @ _LIGHT_DIRECTION)
    colours = np.outer(intensities.repeat(3), instance.colour).clip(0, 255).astype(np.uint8)
    return create_mesh_actor(corners, np.arange(len(corners)).reshape(-1, 3), colours)
