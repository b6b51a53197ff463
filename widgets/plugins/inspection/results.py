"""The results dock, which shows a measurement only while its inputs are current."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.inspection.named_measurements import Measurement
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.views.canvas import Overlay

if TYPE_CHECKING:
    from scanmend.widgets.panels.inspection_panel import InspectionPanel

DOCK_NAME = "inspection"
HISTOGRAM_BIN_COUNT = 80


@dataclass(frozen=True)
class ResultInputs:
    """The inputs of a measurement. A field that is None does not affect the measurement."""

    scan: Scan | None = None
    directory: Path | None = None
    measurement: Measurement | None = None
    """The measured pixels, if the result can be stored with the scan."""


class Histogram(NamedTuple):
    """A measurement's summary `text`, and its N `counts` between N + 1 bin `edges` in millimetres."""

    text: str
    title: str
    counts: np.ndarray
    edges: np.ndarray


class ResultDock:
    """Shows one measurement at a time, and clears it when its inputs change."""

    def __init__(self, context: AppContext, create_panel: Callable[[], InspectionPanel]) -> None:
        self._context = context
        self._create_panel = create_panel
        self._result_inputs: ResultInputs | None = None
        """The inputs of the displayed measurement, or None if the panel is empty."""

    @cached_property
    def panel(self) -> InspectionPanel:
        """The dock's widget. It is created on first use, because pyqtgraph is slow to import."""
        return self._create_panel()

    @property
    def measurement(self) -> Measurement | None:
        """The displayed measurement, if it can be stored."""
        return self._result_inputs.measurement if self._result_inputs else None

    def is_current(self, inputs: ResultInputs) -> bool:
        """Return whether `inputs` are those of the current item."""
        workspace = self._context.workspace
        return (inputs.scan is None or inputs.scan is workspace.scan) and (
            inputs.directory is None or inputs.directory == (workspace.item and workspace.item.path.parent)
        )

    def begin_result(self, inputs: ResultInputs, overlay: Overlay | None = None) -> bool:
        """Record `inputs` for the panel's next measurement, and draw `overlay`. Return False if they are outdated."""
        if is_current := self.is_current(inputs):
            self._set_result(inputs, overlay)
        return is_current

    def clear_outdated_result(self) -> None:
        """Empty the panel if the inputs of its measurement have changed."""
        if self._result_inputs and not self.is_current(self._result_inputs):
            self.clear_result()

    def clear_result(self) -> None:
        """Empty the panel's result page."""
        self._set_result(None, None)
        self.panel.clear_result()

    def show_histogram(self, inputs: ResultInputs, histogram: Histogram, overlay: Overlay | None = None) -> None:
        """Show the dock with `histogram`, and draw `overlay`, unless their `inputs` are outdated."""
        if self.begin_result(inputs, overlay):
            self.show_dock()
            self.panel.show_histogram(*histogram)

    def show_dock(self) -> None:
        """Make the dock visible."""
        if not self.panel.isVisible():
            self._context.toggle_dock(DOCK_NAME)

    def _set_result(self, inputs: ResultInputs | None, overlay: Overlay | None) -> None:
        self._result_inputs = inputs
        self.panel.store_button.setEnabled(self.measurement is not None)
        self._context.scan_presenter.primary_canvas.set_overlay("fit", overlay)
