"""The right-hand panel of the main window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QFormLayout, QScrollArea, QTabBar, QVBoxLayout, QWidget

from scanmend.app.tasks.registry import list_task_names, list_tasks
from scanmend.app.visualization.overlays import DISPLAY_MODES
from scanmend.widgets.session.display import Display
from scanmend.widgets.session.documents import GRID_REQUIRED, CloudDocument
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.style.value_slider import ValueSlider

EVERY_TASK = ""
"""The key of the sections that are visible for every task."""
_SECTION_STRETCH = 100
"""The stretch factor of a stretchable section. It dominates that of the trailing spacer, which is 1."""
_DISPLAY_MODES = [*DISPLAY_MODES, "probability"]


@dataclass(frozen=True)
class Section:
    """A widget in the `Inspector`. It is placed below the tool options, unless `is_above_model`."""

    widget: QWidget
    is_above_model: bool = False
    is_stretchable: bool = False


class Inspector(QScrollArea):
    """Contains the layer tabs, the display controls, `model_panel`, `tool_panel`, and `sections` by task name."""

    def __init__(
        self,
        workspace: Workspace,
        predictor: Predictor,
        display: Display,
        model_panel: QWidget,
        tool_panel: QWidget,
        sections: Mapping[str, Sequence[Section]],
    ) -> None:
        super().__init__(widgetResizable=True)
        self.model_panel = model_panel
        self.tool_panel = tool_panel
        self._workspace = workspace
        self._predictor = predictor
        self._display = display
        self._sections = sections
        self._scan_tasks = [task.name for task in list_tasks() if not task.uses_image_sets]
        self.layer_tabs = QTabBar(expanding=True, drawBase=False)
        self.layer_tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for task in self._scan_tasks:
            self.layer_tabs.addTab(task.capitalize())
        self.display_mode_combo = theme.create_combo_box(
            "Intensity or colour" if display_mode == "picture" else display_mode.capitalize()
            for display_mode in _DISPLAY_MODES
        )
        self.opacity_slider = ValueSlider(5, 100, lambda value: display.update_style(opacity=value / 100), "{}%".format)
        self.notes_label = theme.create_label(role="warning", wrap=True)
        self._form = QFormLayout()
        self._form.setVerticalSpacing(4)
        self._form.addRow("Show", self.display_mode_combo)
        self._form.addRow("Opacity", self.opacity_slider.create_row())
        self._build_layout()
        self.layer_tabs.currentChanged.connect(lambda index: predictor.set_task(self._scan_tasks[index]))
        self.display_mode_combo.activated.connect(
            lambda index: display.update_style(display_mode=_DISPLAY_MODES[index])
        )
        display.changed.connect(self._update_controls)

    def _build_layout(self) -> None:
        body = QWidget()
        layout = QVBoxLayout(body)
        layout.setContentsMargins(8, 4, 8, 8)
        layout.addWidget(self.layer_tabs)
        layout.addLayout(self._form)
        sections = [section for task_sections in self._sections.values() for section in task_sections]
        upper_sections = [section for section in sections if section.is_above_model]
        # An extension's section belongs to its tool, so it directly follows the tool's options.
        lower_sections = sorted(
            (section for section in sections if not section.is_above_model),
            key=lambda section: (section.is_stretchable, section not in self._sections[EVERY_TASK]),
        )
        for section in (*upper_sections, Section(self.model_panel), Section(self.tool_panel), *lower_sections):
            layout.addWidget(section.widget, _SECTION_STRETCH * section.is_stretchable)
        layout.addStretch(1)
        layout.addWidget(self.notes_label)
        self.setWidget(body)
        self.setFrameShape(self.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(270)

    def _update_controls(self) -> None:
        style = self._display.style
        document = self._workspace.document
        task = self._predictor.task
        with QSignalBlocker(self.layer_tabs), QSignalBlocker(self.opacity_slider):
            for index, name in enumerate(self._scan_tasks):
                is_supported = document is None or document.supports_layer(name)
                self.layer_tabs.setTabEnabled(index, is_supported)
                self.layer_tabs.setTabToolTip(index, "" if is_supported else GRID_REQUIRED)
            self.layer_tabs.setCurrentIndex(self._scan_tasks.index(task) if task in self._scan_tasks else 0)
            self.opacity_slider.setValue(round(100 * style.opacity))
        self.display_mode_combo.setCurrentIndex(_DISPLAY_MODES.index(style.display_mode))
        self.layer_tabs.setVisible(task in self._scan_tasks)
        self._form.setRowVisible(self.display_mode_combo, task in self._scan_tasks)
        for name in list_task_names():
            for section in self._sections[name]:
                section.widget.setVisible(name == task)
        notes = [f"Assumed {note}" for note in document.sample.assumed] if document else []
        if document:
            labels = document.labels
            notes = [*(labels.describe_outdated(layer, "This item") for layer in labels.outdated_layers), *notes]
        if isinstance(document, CloudDocument):
            notes.append("These points have no pixel grid, which the 2D view and the disabled tools need.")
        self.notes_label.setText("\n".join(notes))
        self.notes_label.setVisible(bool(notes))
