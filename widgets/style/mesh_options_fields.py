"""The form rows for the smoothing, decimation and fragment removal of a mesh."""

from PySide6.QtWidgets import QCheckBox, QFormLayout, QSpinBox

from scanmend.app.core.mesh_cleanup import MAX_SMOOTH_ITERATIONS, MIN_TRIANGLE_LIMIT, MeshOptions

_TRIANGLE_STEP = 1000


class MeshOptionsFields:
    """Adds a row to `form` for each field of `MeshOptions`."""

    def __init__(self, form: QFormLayout) -> None:
        self._form = form
        self.smoothing_field = QSpinBox(maximum=MAX_SMOOTH_ITERATIONS, singleStep=10, suffix=" iterations")
        self.smoothing_field.setSpecialValueText("None")
        self.triangle_limit_field = QSpinBox(maximum=10_000_000, singleStep=_TRIANGLE_STEP, suffix=" triangles")
        self.triangle_limit_field.setSpecialValueText("No limit")
        self.fragments_check_box = QCheckBox("Keep tiny disconnected fragments")
        form.addRow("Smoothing", self.smoothing_field)
        form.addRow("Decimate to", self.triangle_limit_field)
        form.addRow("", self.fragments_check_box)

    def set_visible(self, is_visible: bool) -> None:
        """Show or hide the rows."""
        for field in (self.smoothing_field, self.triangle_limit_field, self.fragments_check_box):
            self._form.setRowVisible(field, is_visible)

    def get_options(self) -> MeshOptions:
        """Return the options that the fields show."""
        triangle_limit = self.triangle_limit_field.value()
        return MeshOptions(
            smooth_iterations=self.smoothing_field.value(),
            max_triangles=max(triangle_limit, MIN_TRIANGLE_LIMIT) if triangle_limit else None,
            keep_fragments=self.fragments_check_box.isChecked(),
        )
