"""The camera of any view of a scan."""

from PySide6.QtWidgets import QWidget

from scanmend.app.core.camera import Camera
from scanmend.app.editing.screen_projection import ImageProjection, OrbitProjection, ScreenProjection
from scanmend.widgets.views.image_view import ImageView
from scanmend.widgets.views.view_3d import View3D


def get_projection(view: QWidget, camera: Camera) -> ScreenProjection:
    """Return the current projection of `view`, a 2D or 3D view that displays a scan from `camera`."""
    if isinstance(view, ImageView):
        transform = view.get_transform()
        return ImageProjection(camera, transform.m11(), (transform.dx(), transform.dy()))
    assert isinstance(view, View3D) and view.orbit
    return OrbitProjection(view.orbit, view.width(), view.height())
