"""The dialog for the settings of each CAD mesh."""

from collections.abc import Callable, Mapping

from PySide6.QtWidgets import QComboBox, QGridLayout, QLineEdit, QScrollArea, QWidget

from scanmend.app.core.errors import ScanmendError
from scanmend.app.project.mesh_assignments import check_unique_names, format_mesh_setting, update_mesh_settings
from scanmend.app.project.settings import METRES_PER_MESH_UNIT, MeshSettings
from scanmend.app.tasks.poses.mesh_library import CadMesh, MeshLibrary
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog

_TITLES = ("Mesh", "Name", "Unit", "Size, mm", "Threshold", "Symmetry", "Container")
_SYMMETRIES = (
    *("auto", "none"),
    *(f"{axis}:{order}" for axis in "zyx" for order in ("inf", "inf:flip", "2", "4", "6")),
)
_HINT = (
    "A mesh that is off is neither predicted nor scored. A container, such as the bin, is not scored, and Place uses "
    "it only if it is chosen. A symmetry is an axis of the file and an order: z:6, or z:inf for a surface of "
    "revolution, with :flip if the two ends are equal."
)
_DEFAULT_SIZE_PX = 860, 400


class _MeshRow:
    """The fields of one mesh."""

    def __init__(self, mesh: CadMesh) -> None:
        self._mesh = mesh
        settings = mesh.settings
        self.enabled = theme.create_check_box(mesh.name.replace("&", "&&"), settings.enabled)
        self.name = QLineEdit(format_mesh_setting(settings, "name"), placeholderText=mesh.name)
        self.unit = QComboBox()
        for text, metres in {"auto": None, **METRES_PER_MESH_UNIT}.items():
            self.unit.addItem(text, metres)
        if settings.unit and settings.unit not in METRES_PER_MESH_UNIT.values():
            self.unit.addItem(f"{settings.unit:g} m", settings.unit)
        self.unit.setCurrentIndex(self.unit.findData(settings.unit) if settings.unit else 0)
        self.size = theme.create_label(role="quiet")
        self.threshold = QLineEdit(format_mesh_setting(settings, "threshold"), placeholderText="model's")
        self.threshold.setMaximumWidth(80)
        self.symmetry = QComboBox(editable=True)
        self.symmetry.addItems(_SYMMETRIES)
        self.symmetry.setCurrentText(settings.symmetry)
        self.container = theme.create_check_box("", mesh.is_container)
        self.widgets = self.enabled, self.name, self.unit, self.size, self.threshold, self.symmetry, self.container
        self.unit.currentIndexChanged.connect(self._update_size)
        self._update_size()

    def parse_settings(self) -> MeshSettings:
        """Return the entered settings, or raise `ScanmendError`."""
        settings = MeshSettings(
            enabled=self.enabled.isChecked(),
            unit=self.unit.currentData(),
            role="container" if self.container.isChecked() else "part",
        )
        texts = {"name": self.name.text(), "threshold": self.threshold.text(), "symmetry": self.symmetry.currentText()}
        for key, text in texts.items():
            settings = update_mesh_settings(self._mesh.name, settings, key, text)
        return settings

    def _update_size(self) -> None:
        mesh = self._mesh
        scale = (self.unit.currentData() or mesh.default_metres_per_unit) / mesh.metres_per_unit
        self.size.setText(" x ".join(f"{1000 * scale * length:,.1f}" for length in mesh.box.size))


class MeshDialog(FormDialog):
    """Edits the settings of the loaded meshes of `library`, and passes those that changed to `on_applied`."""

    def __init__(
        self, parent: QWidget, library: MeshLibrary, on_applied: Callable[[Mapping[str, MeshSettings]], object]
    ) -> None:
        super().__init__(parent, "Mesh settings", "Apply", lambda: on_applied(self._list_changes()))
        self._library = library
        self.rows = {name: _MeshRow(mesh) for name, mesh in library.items()}
        self.error_label = theme.create_label(role="warning", wrap=True)
        content, scroll_area = QWidget(), QScrollArea(widgetResizable=True)
        grid = QGridLayout(content)
        headings = [theme.create_label(title, "heading") for title in _TITLES]
        for row_index, widgets in enumerate([headings, *(row.widgets for row in self.rows.values())]):
            for column, widget in enumerate(widgets):
                grid.addWidget(widget, row_index, column)
        grid.setRowStretch(len(self.rows) + 1, 1)
        scroll_area.setWidget(content)
        self.form.addRow(scroll_area)
        self.form.addRow(theme.create_label(_HINT, "quiet", wrap=True))
        self.form.addRow(self.error_label)
        self.resize(*_DEFAULT_SIZE_PX)

    def accept(self) -> None:
        """Close the dialog if every entry is valid, and otherwise show the first error."""
        try:
            check_unique_names(self._parse_settings())
        except ScanmendError as error:
            self.error_label.setText(str(error))
        else:
            super().accept()

    def _list_changes(self) -> dict[str, MeshSettings]:
        entries = self._parse_settings().items()
        return {name: settings for name, settings in entries if settings != self._library[name].settings}

    def _parse_settings(self) -> dict[str, MeshSettings]:
        return {name: row.parse_settings() for name, row in self.rows.items()}
