"""The Camera and unit dialog."""

from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QLineEdit, QWidget

from scanmend.app.core.distortion import Coefficients, normalise_coefficients
from scanmend.app.project.settings import DEFAULT_ITEM_KEY
from scanmend.widgets.session.documents import PointDocument
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog

_DEFAULT_INTRINSICS = 525, 525, 319.5, 239.5
"""The initial fx, fy, cx and cy, in pixels, for a scan that cannot be read."""


class CameraDialog(FormDialog):
    """Overrides the depth unit and the intrinsics, for the current scan or for the whole project."""

    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent, "Camera and unit", "Apply", self._save_settings)
        project = workspace.project
        scan = workspace.scan
        assert project is not None and workspace.item
        self._workspace, self._item_key = workspace, project.get_item_key(workspace.item)
        self._settings = settings = project.get_settings(workspace.item)
        self.scope_combo = theme.create_combo_box(("Every scan of the project", "This scan"))
        self.unit_check_box, self.camera_check_box = QCheckBox("Set the unit"), QCheckBox("Set the camera")
        self.unit_field = QDoubleSpinBox(decimals=5, minimum=1e-5, maximum=1e6, suffix=" mm per unit")
        document = workspace.document.item_documents[0] if workspace.document else None
        self.unit_field.setValue(1000 * document.sample.metres_per_unit if isinstance(document, PointDocument) else 1)
        self.intrinsics_fields = [
            QDoubleSpinBox(decimals=3, minimum=minimum, maximum=1e6) for minimum in (1, 1, -1e6, -1e6)
        ]
        self.form.addRow("For", self.scope_combo)
        self.form.addRow(self.unit_check_box, self.unit_field)
        self.form.addRow(self.camera_check_box)
        values = scan.camera.parameters[:4] if scan else _DEFAULT_INTRINSICS
        for name, field, value in zip(("fx", "fy", "cx", "cy"), self.intrinsics_fields, values, strict=True):
            field.setValue(value)
            self.form.addRow(f"{name}, pixels", field)
            self.camera_check_box.toggled.connect(field.setEnabled)
        self.distortion = QLineEdit(" ".join(f"{value:.8g}" for value in scan.camera.distortion) if scan else "")
        self.distortion.setPlaceholderText("None, or k1 k2 p1 p2 k3")
        self._distortion_error = theme.create_label("", "warning", wrap=True)
        self.form.addRow("Distortion", self.distortion)
        self.form.addRow(self._distortion_error)
        self.camera_check_box.toggled.connect(self.distortion.setEnabled)
        self.camera_check_box.toggled.connect(self._validate_distortion)
        self.distortion.textChanged.connect(self._validate_distortion)
        for widget in (self.unit_field, *self.intrinsics_fields, self.distortion):
            widget.setEnabled(False)
        self.unit_check_box.toggled.connect(self.unit_field.setEnabled)
        self.form.addRow(theme.create_label("Values that are not set here are read from the files.", "quiet"))
        self.scope_combo.setCurrentIndex(int(self._item_key in settings.units or self._item_key in settings.cameras))
        for check_box, overrides in ((self.unit_check_box, settings.units), (self.camera_check_box, settings.cameras)):
            check_box.setChecked(self._item_key in overrides or DEFAULT_ITEM_KEY in overrides)

    def _parse_distortion(self) -> Coefficients:
        return normalise_coefficients(map(float, self.distortion.text().replace(", ", " ").split()))

    def _validate_distortion(self) -> None:
        error_message = ""
        try:
            self._parse_distortion()
        except ValueError:
            error_message = "Give 4, 5 or 8 of OpenCV's coefficients, in its order and separated by spaces."
        self._distortion_error.setText(error_message if self.camera_check_box.isChecked() else "")
        self.accept_button.setEnabled(not self._distortion_error.text())

    def _save_settings(self) -> None:
        project = self._workspace.project
        assert project is not None
        is_project_wide = not self.scope_combo.currentIndex()
        key = DEFAULT_ITEM_KEY if is_project_wide else self._item_key
        self._settings.units.pop(self._item_key, None)
        self._settings.cameras.pop(self._item_key, None)
        fx, fy, cx, cy = (field.value() for field in self.intrinsics_fields)
        for settings in project.all_settings.values() if is_project_wide else [self._settings]:
            settings.units.pop(key, None)
            settings.cameras.pop(key, None)
            if self.unit_check_box.isChecked():
                settings.units[key] = self.unit_field.value() / 1000
                project.depth_scale = None
            if self.camera_check_box.isChecked():
                settings.cameras[key] = fx, fy, cx, cy, *self._parse_distortion()
                project.intrinsics = None
        self._workspace.save_settings()
        self._workspace.reload_documents()
