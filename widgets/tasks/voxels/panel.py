"""The image set section of the right-hand panel."""

from collections.abc import Mapping
from dataclasses import replace

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFormLayout, QWidget

from scanmend.app.core.image_set import RESOLUTIONS
from scanmend.app.tasks.voxels.prediction import VoxelPrediction
from scanmend.widgets.session.display import Display
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.style.value_slider import ValueSlider
from scanmend.widgets.tasks.voxels.presenter import ImageSetPresenter
from scanmend.widgets.tasks.voxels.settings import SLICE_AXIS, SMOOTH_SURFACE

_DEFAULT_MAX_SLICE_INDEX = 31


class ImageSetPanel(QWidget):
    """Sets the images, resolution and turntable option of the reconstruction, and its surface and slice display."""

    def __init__(
        self,
        workspace: Workspace,
        predictor: Predictor,
        display: Display,
        presenter: ImageSetPresenter,
        actions: Mapping[str, QAction],
    ) -> None:
        super().__init__()
        self._workspace, self._display = workspace, display
        self._presenter, self._grid_canvas = presenter, presenter.grid_canvases[0]
        self._predictor = predictor
        self.notes_label = theme.create_label()
        self.notes_label.setWordWrap(True)
        self.warnings_label = theme.create_label(wrap=True)
        self.warnings_label.setStyleSheet(f"color: {theme.WARNING}")
        self.photo_combo = theme.create_combo_box()
        self._photo_texts: list[str] = []
        self.resolution_combo = theme.create_combo_box(f"{resolution}³" for resolution in RESOLUTIONS)
        self.surface_combo, self.axis_combo = theme.create_combo_box(("Cubes", "Smooth")), theme.create_combo_box("XYZ")
        self.axis_combo.setMinimumContentsLength(1)
        self.turntable_check_box = theme.create_check_box("Turntable: evenly spaced views")
        self.slice_slider = ValueSlider(
            0,
            _DEFAULT_MAX_SLICE_INDEX,
            lambda slice_index: display.update_style(level=(slice_index + 0.5) / (self.slice_slider.maximum() + 1)),
            str,
        )
        self._used_count_label, self.use_all_button = (
            theme.create_label(),
            theme.create_button("Use all", self._use_all_images),
        )
        self._form = form = QFormLayout(self)
        form.setContentsMargins(0, 4, 0, 0)
        form.setVerticalSpacing(4)
        form.addRow("Images", theme.create_row(self._used_count_label, self.use_all_button, stretch_index=0))
        form.addRow("Show", self.photo_combo)
        form.addRow(self.turntable_check_box)
        form.addRow("Grid", theme.create_row(self.resolution_combo, self.surface_combo, stretch_index=1))
        form.addRow(
            "Slice",
            theme.create_row(
                self.axis_combo,
                self.slice_slider.create_row(),
                theme.create_action_button(actions["mirror"]),
                stretch_index=1,
            ),
        )
        form.addRow(self.warnings_label)
        form.addRow(self.notes_label)
        self.photo_combo.activated.connect(lambda row: presenter.photo_viewer.open_photo(row - 1 if row else None))
        presenter.photo_viewer.changed.connect(self._update_controls)
        self.resolution_combo.activated.connect(lambda row: self._set_resolution(RESOLUTIONS[row]))
        self.surface_combo.activated.connect(lambda row: display.update_style(smooth=bool(row)))
        self.axis_combo.activated.connect(lambda axis: display.update_style(axis=axis))
        self.turntable_check_box.clicked.connect(self._set_turntable)
        display.changed.connect(self._update_controls)

    def _set_resolution(self, resolution: int) -> None:
        self._display.update_style(resolution=resolution)
        if image_set := self._workspace.image_set:
            self._workspace.set_image_set(replace(image_set, resolution=resolution))

    def _use_all_images(self) -> None:
        if image_set := self._workspace.image_set:
            self._workspace.set_image_set(replace(image_set, active_indices=tuple(range(len(image_set.photos)))))

    def _set_turntable(self, turntable: bool) -> None:
        workspace, project, item = self._workspace, self._workspace.project, self._workspace.item
        assert project is not None and item and workspace.image_set
        workspace.set_image_set(replace(workspace.image_set, turntable=turntable))
        settings, key = project.get_settings(item), project.get_item_key(item)
        settings.turntables = [other_key for other_key in settings.turntables if other_key != key] + [key] * turntable
        workspace.save_settings()

    def _update_controls(self) -> None:
        image_set, style, canvas = self._workspace.image_set, self._display.style, self._grid_canvas
        if image_set is None:
            return
        dropped_indices, open_index = set(self._presenter.dropped_indices), self._presenter.photo_viewer.index
        count_text = f"{len(set(image_set.active_indices) - dropped_indices)} of {len(image_set.photos)}"
        self._used_count_label.setText(count_text + (f", {len(dropped_indices)} dropped" if dropped_indices else ""))
        photo_texts = [
            f"{photo.name} (dropped)" if index in dropped_indices else photo.name
            for index, photo in enumerate(image_set.photos)
        ]
        if photo_texts != self._photo_texts:
            self._photo_texts = photo_texts
            self.photo_combo.clear()
            self.photo_combo.addItems(["All photos", *photo_texts])
        self.photo_combo.setCurrentIndex(0 if open_index is None else open_index + 1)
        self.use_all_button.setEnabled(len(image_set.active_indices) < len(image_set.photos))
        self._form.setRowVisible(self.turntable_check_box, not image_set.has_cameras and len(image_set.photos) > 2)
        prediction = self._predictor.get_prediction()
        notes, warnings = (
            (prediction.notes, prediction.camera_warnings) if isinstance(prediction, VoxelPrediction) else ((), ())
        )
        for label, texts in (
            (self.warnings_label, warnings),
            (self.notes_label, [note for note in notes if note not in warnings]),
        ):
            label.setText(" ".join(f"{text[0].upper()}{text[1:]}." for text in texts))
            self._form.setRowVisible(label, bool(texts))
        self.turntable_check_box.setChecked(image_set.turntable)
        self.resolution_combo.setCurrentIndex(RESOLUTIONS.index(image_set.resolution))
        self.surface_combo.setCurrentIndex(style.get_setting(SMOOTH_SURFACE))
        self.axis_combo.setCurrentIndex(style.get_setting(SLICE_AXIS))
        with QSignalBlocker(self.slice_slider):
            self.slice_slider.setMaximum(_DEFAULT_MAX_SLICE_INDEX if canvas.grid is None else len(canvas.grid) - 1)
            self.slice_slider.setValue(canvas.slice_index)
