"""The question for the unit of a CAD mesh."""

from collections.abc import Callable, Mapping
from typing import cast

from PySide6.QtWidgets import QWidget

from scanmend.app.project.settings import METRES_PER_MESH_UNIT
from scanmend.app.tasks.poses.unit_check import UNIT_NAMES, MeshUnitError
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog


class MeshUnitDialog(FormDialog):
    """Offers each unit with the length that it gives the mesh of `error`. `on_accepted` receives metres per unit."""

    def __init__(self, parent: QWidget, error: MeshUnitError, on_accepted: Callable[[float], object]) -> None:
        extents = cast(Mapping[str, float], error.values["extents"])
        units = list(extents)

        def accept_unit() -> None:
            on_accepted(METRES_PER_MESH_UNIT[units[self.unit_combo.currentIndex()]])

        super().__init__(parent, "Which unit is this mesh in?", "Use this unit", accept_unit)
        self.unit_combo = theme.create_combo_box(
            f"{UNIT_NAMES[unit].capitalize()}: the part is {1000 * extents[unit]:,.1f} mm long" for unit in units
        )
        self.unit_combo.setCurrentIndex(units.index(cast(str | None, error.values["fitting_unit"]) or "mm"))
        self.form.addRow(theme.create_label(error.text, wrap=True))
        self.form.addRow("Unit", self.unit_combo)
