"""The keys that move and rotate the selected poses in small steps."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QCursor, QKeyEvent
from PySide6.QtWidgets import QApplication

from scanmend.app.editing.rigid_transforms import make_axis_rotation, make_translation
from scanmend.app.editing.screen_projection import project_point
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.session.commands import Command
from scanmend.widgets.tasks.poses.edit_controller import PoseEditController
from scanmend.widgets.tasks.poses.tools import NUDGE_DEGREES, NUDGE_MM
from scanmend.widgets.views.projection import get_projection

# Each has a name, a key, and a direction in the view's frame: x right, y down, z forward.
_TRANSLATIONS = (
    ("left", "Left", (-1, 0, 0)),
    ("right", "Right", (1, 0, 0)),
    ("up", "Up", (0, -1, 0)),
    ("down", "Down", (0, 1, 0)),
    ("nearer", "PgUp", (0, 0, -1)),
    ("further", "PgDown", (0, 0, 1)),
)
_ROTATIONS = (
    ("anticlockwise", "Left", (0, 0, -1)),
    ("clockwise", "Right", (0, 0, 1)),
    ("up", "Up", (-1, 0, 0)),
    ("down", "Down", (1, 0, 0)),
    ("left", "PgUp", (0, 1, 0)),
    ("right", "PgDown", (0, -1, 0)),
)


class Nudger(QObject):
    """Nudges along the axes of the view under the pointer. Holding a key down is one undo step."""

    def __init__(self, context: AppContext, controller: PoseEditController) -> None:
        super().__init__(context.workspace)
        self._context = context
        self._controller = controller

    def create_commands(self, is_enabled: Callable[[], object]) -> list[Command]:
        """Return one command for each key."""
        return [
            Command(
                f"{verb}_pose_{name}",
                f"{verb.capitalize()} the pose {name}",
                "",
                f"{modifier}+{key}",
                partial(self._nudge_poses, np.array(direction), is_rotation=steps is _ROTATIONS),
                is_enabled,
                is_auto_repeating=True,
                is_in_menu=False,
            )
            for verb, modifier, steps in (("move", "Shift", _TRANSLATIONS), ("rotate", "Ctrl", _ROTATIONS))
            for name, key, direction in steps
        ]

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        is_release = (
            event.type() == QEvent.Type.KeyRelease and isinstance(event, QKeyEvent) and not event.isAutoRepeat()
        )
        if is_release or event.type() in (QEvent.Type.WindowDeactivate, QEvent.Type.MouseButtonPress):
            _get_application().removeEventFilter(self)
            self._context.editing.commit_edit()
        return False

    def _nudge_poses(self, direction: np.ndarray, *, is_rotation: bool) -> None:
        context, controller = self._context, self._controller
        if not (poses := controller.selected_poses) or not (scan := context.workspace.scan):
            return
        image_view, cloud_view = context.scan_presenter.image_views[0], context.scan_presenter.cloud_views[0]
        is_hovered = cloud_view.rect().contains(cloud_view.mapFromGlobal(QCursor.pos()))
        is_3d = cloud_view.isVisible() and (is_hovered or not image_view.isVisible())
        projection = get_projection(cloud_view if is_3d else image_view, scan.camera)
        centre = controller.compute_box(poses[-1]).centre
        line_of_sight = projection.cast_ray(project_point(projection, centre)).direction
        vector = np.column_stack([projection.axes[:, :2], line_of_sight]) @ direction
        if is_rotation:
            transform = make_axis_rotation(centre, vector * np.radians(NUDGE_DEGREES.get_value(context.editing)))
        else:
            transform = make_translation(vector * NUDGE_MM.get_value(context.editing) / 1000)
        controller.transform_selected_poses(transform, commit=False)
        _get_application().installEventFilter(self)


def _get_application() -> QObject:
    application = QApplication.instance()
    assert application
    return application
