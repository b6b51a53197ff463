"""The commands and the controls of the 3D views of scans."""

from collections.abc import Iterable

import numpy as np
from PySide6.QtWidgets import QFormLayout, QWidget

from scanmend.widgets.panels.inspector import Section
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.extension import Extension
from scanmend.widgets.plugins.viewport.clipping import ClippingController
from scanmend.widgets.plugins.viewport.legend import Legend, list_base_entries, list_label_entries
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.session.display import Setting
from scanmend.widgets.style import theme
from scanmend.widgets.views.point_style import PointStyle

EYE_DOME_LIGHTING = Setting("eye_dome_lighting", True)
LEGEND = Setting("legend", True)
POINT_SIZE = Setting("point_size", 0)
UP_AXIS = Setting("up_axis", "auto")
_POINT_SIZES = 0, 1, 2, 3, 4, 6, 8
"""In screen pixels. 0 is the size that leaves no gaps."""
_UP_AXES = {"auto": None} | {
    f"{sign}{name}": factor * axis
    for name, axis in zip("XYZ", np.eye(3), strict=True)
    for sign, factor in (("+", 1), ("-", -1))
}


class ViewportExtension(Extension):
    """Applies its display settings to the 3D views of scans, and owns their legend and clipping box."""

    display_settings = EYE_DOME_LIGHTING, LEGEND, POINT_SIZE, UP_AXIS

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self.clipping = ClippingController(context.scan_presenter, self)
        context.display.changed.connect(self._update_views)

    def create_menus(self) -> Menus:
        context = self.context
        return {
            "View": [
                context.create_toggle_command(EYE_DOME_LIGHTING.name, "Eye-dome lighting", "weather-sunny", ""),
                context.create_toggle_command(LEGEND.name, "Legend", "map-legend", ""),
                Command(
                    "clipping_box",
                    "Clipping box",
                    "crop",
                    "Shift+X",
                    self.clipping.toggle_box,
                    lambda: context.scan_presenter.primary_canvas.point_source is not None,
                    lambda: self.clipping.box is not None,
                ),
            ]
        }

    def create_sections(self) -> Iterable[Section]:
        display = self.context.display
        self.point_size_combo = theme.create_combo_box(f"{size} px" if size else "Auto" for size in _POINT_SIZES)
        self.point_size_combo.activated.connect(lambda index: display.update_style(point_size=_POINT_SIZES[index]))
        self.up_axis_combo = theme.create_combo_box(name.title() for name in _UP_AXES)
        self.up_axis_combo.activated.connect(lambda index: display.update_style(up_axis=[*_UP_AXES][index]))
        self._controls = QWidget()
        form = QFormLayout(self._controls)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Points", theme.create_row(self.point_size_combo, theme.create_label("Up"), self.up_axis_combo))
        return [Section(self._controls, is_above_model=True)]

    def _update_views(self) -> None:
        context = self.context
        style, presenter = context.display.style, context.scan_presenter
        point_size, up_axis = style.get_setting(POINT_SIZE), style.get_setting(UP_AXIS)
        for view in presenter.cloud_views:
            view.set_point_style(PointStyle(point_size, style.get_setting(EYE_DOME_LIGHTING)))
            view.set_up_direction(_UP_AXES.get(up_axis))
        self.point_size_combo.setCurrentText(f"{point_size} px" if point_size else "Auto")
        self.up_axis_combo.setCurrentText(up_axis.title())
        self._controls.setVisible(context.predictor.task == context.predictor.scan_task)
        result = context.predictor.get_result()
        has_probability = bool(result and result.prediction)
        display_mode = "depth" if style.display_mode == "probability" and not has_probability else style.display_mode
        canvas = presenter.primary_canvas
        entries = (*list_base_entries(canvas, display_mode), *list_label_entries(canvas, context.predictor.task))
        if style.view_layout == "compare_2d":  # its panes are small, and the other colours explain themselves
            entries = entries[-1:]
        legend = Legend(entries, is_in_2d=style.view_layout in ("image", "compare_2d"))
        canvas.set_overlay("legend", legend if style.get_setting(LEGEND) and canvas.image else None)
