"""The display settings, and the scores of the current item."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from PySide6.QtCore import QObject, Signal

from scanmend.app.visualization.overlays import DISPLAY_MODES
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.workers import Worker
from scanmend.widgets.session.workspace import Workspace

_STORED_KEYS = {"display_mode": "look", "view_layout": "arrangement"}
"""The keys in window.ini of the `Style` fields that are not stored under their own name."""


@dataclass(frozen=True)
class Setting[Value]:
    """A display setting that an extension declares. `name` is its key in window.ini."""

    name: str
    default: Value


@dataclass(frozen=True)
class Style:
    """The display settings that are stored with each project. It is immutable, so worker threads may read it."""

    display_mode: str = "depth"
    """The base image under the labels: "probability", or a mode that draws the scan itself."""
    opacity: float = 0.55
    overlay: bool = True
    boxes: bool = False
    view_layout: str = "both"
    """The visible views: "both", "image", "cloud", "compare_2d", "compare_3d", or a task-specific layout."""
    extension_values: Mapping[str, Any] = field(default_factory=dict)
    """The value of each `Setting`, by name."""

    def get_setting[Value](self, setting: Setting[Value]) -> Value:
        """Return the current value of an extension's `setting`."""
        return self.extension_values.get(setting.name, setting.default)

    def get_values(self) -> dict[str, Any]:
        """Return every value by its field name or `Setting.name`."""
        return {name: getattr(self, name) for name in _FIELD_NAMES} | dict(self.extension_values)

    def replace_values(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with `changes`, which are keyed as in `get_values`."""
        field_changes = {name: value for name, value in changes.items() if name in _FIELD_NAMES}
        extension_changes = {name: value for name, value in changes.items() if name not in _FIELD_NAMES}
        return replace(self, **field_changes, extension_values={**self.extension_values, **extension_changes})

    def serialise_values(self) -> dict[str, Any]:
        """Return every value by its key in window.ini."""
        return {_STORED_KEYS.get(name, name): value for name, value in self.get_values().items()}

    @property
    def is_comparing(self) -> bool:
        """Whether the layout shows the labels, the prediction and the errors side by side."""
        return self.view_layout.startswith("compare")


_FIELD_NAMES = tuple(entry.name for entry in fields(Style) if entry.name != "extension_values")


class Display(QObject):
    """Holds the `Style`. A `Presenter` redraws on `style_changed`, and then emits `changed`."""

    style_changed = Signal()
    changed = Signal()
    """Emitted when the style, the captions or the scores change."""

    def __init__(self, workspace: Workspace, predictor: Predictor) -> None:
        super().__init__(workspace)
        self.style = Style()
        self._defaults = self.style.get_values()
        self._scores: dict[str, float] = {}
        self.worker = Worker("display", self)
        self.worker.failed.connect(workspace.show_warning)
        self._workspace = workspace
        self._predictor = predictor

    def add_settings(self, settings: Iterable[Setting[Any]]) -> None:
        """Register an extension's `settings` at their defaults."""
        defaults = {setting.name: setting.default for setting in settings}
        self._defaults |= defaults
        self.style = self.style.replace_values(defaults)

    def update_style(self, **changes: Any) -> None:
        """Apply `changes`, keyed by `Style` field or `Setting.name`, and redraw."""
        self.style = self.style.replace_values(changes)
        self._workspace.display_mode = self.style.display_mode if self.style.display_mode in DISPLAY_MODES else "depth"
        self.style_changed.emit()

    def restore_style(self, stored_values: dict[str, Any]) -> None:
        """Apply `stored_values` from `Style.serialise_values`, and reset every other setting to its default."""
        defaults = self._defaults.items()
        self.update_style(
            **{name: stored_values.get(_STORED_KEYS.get(name, name), default) for name, default in defaults}
        )

    @property
    def scores(self) -> dict[str, float]:
        """The current prediction's metrics, the primary one first. There are none against outdated labels."""
        document = self._workspace.document
        is_outdated = document is not None and self._predictor.task in document.labels.outdated_layers
        return {} if self._predictor.other_version or (is_outdated and not self.is_comparing_models) else self._scores

    @scores.setter
    def scores(self, scores: dict[str, float]) -> None:
        self._scores = scores

    @property
    def is_comparing_models(self) -> bool:
        """Whether a second model's prediction is displayed instead of the labels."""
        return self.style.is_comparing and self._predictor.comparison_model_name is not None

    @property
    def captions(self) -> list[str]:
        """The captions of the primary view and of the prediction view."""
        document = self._workspace.document
        predictor = self._predictor
        if predictor.other_version:
            return list(predictor.other_version.captions)
        result = predictor.get_result()
        model_name = result.resolved_model.name if result and result.model.refines_part_model else predictor.model_name
        prediction_caption = f"Prediction · {model_name}"
        if predictor.model_name in predictor.load_errors or (predictor.error_message and not predictor.is_pending):
            prediction_caption += " · failed"
        elif predictor.is_pending:
            prediction_caption += " · running…"
        if document is None:
            primary_caption = ""
        elif self.is_comparing_models:
            primary_caption = f"Prediction · {predictor.comparison_model_name}"
        elif description := document.describe_labels(predictor.task):
            primary_caption = description
        elif metadata := document.labels.metadata.get(predictor.task):
            primary_caption = f"Labels · {metadata.status} · {metadata.origin}"
            if predictor.task in document.labels.outdated_layers:
                primary_caption = f"Labels · outdated · {metadata.origin}"
        else:
            primary_caption = "No labels" if self.style.is_comparing else prediction_caption
        return [primary_caption, prediction_caption]
