"""Numeric fields for the position and rotation of the selected pose."""

from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QDoubleSpinBox, QGridLayout, QWidget

from scanmend.app.editing.rigid_transforms import compose_pose, compute_euler_angles
from scanmend.app.tasks.poses.layer import Pose
from scanmend.widgets.style import theme
from scanmend.widgets.style.number_field import create_number_field
from scanmend.widgets.tasks.poses.edit_controller import PoseEditController

_ROWS = (
    ("mm", 1e6, "The {} coordinate of the mesh's origin in the camera frame"),
    ("°", 360, "The rotation about the camera's {} axis. The order is x, y, z"),
)


class PoseFields(QWidget):
    """Shows the selected pose as exports store it, in millimetres and Euler angles. Each entry is one undo step."""

    def __init__(self, controller: PoseEditController) -> None:
        super().__init__()
        self._controller = controller
        self.fields: list[QDoubleSpinBox] = []
        """The position x, y and z, and then the rotation about x, y and z."""
        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for row, (unit, limit, tooltip) in enumerate(_ROWS):
            for column, axis_name in enumerate("xyz"):
                field = create_number_field(-limit, limit, partial(self._set_value, len(self.fields)))
                field.setPrefix(f"{axis_name} ")
                field.setToolTip(tooltip.format(axis_name))
                layout.addWidget(field, row, column)
                layout.setColumnStretch(column, 1)
                self.fields.append(field)
            layout.addWidget(theme.create_label(unit, "quiet"), row, 3)
        self.update_fields()

    def update_fields(self) -> None:
        """Show the selected pose, or disable the fields if there is none."""
        poses = self._controller.selected_poses
        self.setEnabled(bool(poses))
        for field, value in zip(self.fields, _decompose_pose(poses[-1]) if poses else np.zeros(6), strict=True):
            if round(value, field.decimals()) != field.value():  # keeps what the user is typing
                with QSignalBlocker(field):
                    field.setValue(value)

    def _set_value(self, index: int, value: float) -> None:
        for pose in self._controller.selected_poses[-1:]:
            values = _decompose_pose(pose)
            values[index] = value
            self._controller.set_poses([replace(pose, pose=compose_pose(values[:3] / 1000, values[3:]))])
        self.update_fields()


def _decompose_pose(pose: Pose) -> np.ndarray:
    return np.concatenate([1000 * pose.pose[:3, 3], compute_euler_angles(pose.pose)])
