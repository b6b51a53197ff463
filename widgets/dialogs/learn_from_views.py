"""The "Learn from these views" action: label, fine-tune, validate, and compare the meshes."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDoubleSpinBox, QProgressDialog, QWidget

from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.progress import ProgressCallback
from scanmend.widgets.dialogs.gallery import Gallery, GalleryItem
from scanmend.widgets.dialogs.multiview import SceneDialog, create_mesh_item
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.trainer import Trainer
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme

if TYPE_CHECKING:
    from scanmend.app.workflows.learn_from_views import LabelledViews

_TITLE = "Learn from these views"
_TASK = ARTEFACTS.name


class LearnDialog(SceneDialog):
    """Collects the settings of a `LearningProgress` run."""

    def __init__(self, parent: QWidget, workspace: Workspace, predictor: Predictor) -> None:
        super().__init__(parent, workspace, _TITLE, "Learn", self._start_learning)
        self._predictor = predictor
        self.minutes_spin_box = QDoubleSpinBox(minimum=0.05, maximum=10_000, value=3, decimals=2, suffix=" min")
        self.form.addRow("Training time", self.minutes_spin_box)
        description = (
            f"Labels the artefacts from the other views and approves them, then fine-tunes the model "
            f"“{predictor.model_names[_TASK]}”. Labels that you have drawn or approved are not replaced."
        )
        self.form.addRow(theme.create_label(description, wrap=True))

    def _start_learning(self) -> None:
        progress = LearningProgress(self._parent, self._workspace, self._predictor, self.minutes_spin_box.value())
        progress.start_labelling(self.items, refine=self.refine_check_box.isChecked())


class LearningProgress(QProgressDialog):
    """Runs the three stages in sequence. It is visible, and not modal, while a child process trains."""

    def __init__(self, parent: QWidget, workspace: Workspace, predictor: Predictor, minutes: float) -> None:
        super().__init__("Preparing to train…", "Stop and keep the model", 0, round(60 * minutes), parent)
        self.setWindowTitle(_TITLE)
        self.setAutoClose(False)
        self.setAutoReset(False)
        self.reset()  # Stops the timer that would show this dialog during labelling.
        assert workspace.project is not None
        self._parent, self._workspace, self._predictor, self._project = parent, workspace, predictor, workspace.project
        self._minutes, self._parent_model_name = minutes, predictor.model_names[_TASK]
        self._labelled: LabelledViews | None = None
        self._model_directory = Path()
        self._trainer = Trainer(self)
        self._trainer.progress_changed.connect(self._show_step)
        self._trainer.training_finished.connect(self._on_training_ended)
        self.canceled.connect(self._trainer.request_stop)
        workspace.project_opened.connect(self._abort_run)

    def start_labelling(self, items: list[Item], *, refine: bool) -> None:
        """Label `items` in a background job, and then train."""

        def label_items(project: Project, progress_callback: ProgressCallback) -> BatchReport:
            from scanmend.app.models.registry import get_next_model_directory
            from scanmend.app.workflows.learn_from_views import prepare_views

            # A prefix of its own cannot collide with a run that the Training panel starts meanwhile.
            self._model_directory = get_next_model_directory(project, f"{_TASK}-views")
            self._labelled = prepare_views(project, items, refine=refine, progress_callback=progress_callback)
            return self._labelled.report

        self._workspace.run_project_job("Labelling from other views", label_items, changes_labels=True)
        self._call_when_idle(self._start_training)

    def _call_when_idle(self, callback: Callable[[], None]) -> None:
        """Call `callback` once no background job is running."""
        self._pending_callback = callback
        self._run_pending_callback()

    def _run_pending_callback(self) -> None:
        if self._workspace.jobs.title:
            self._workspace.jobs.changed.connect(self._run_pending_callback, Qt.ConnectionType.SingleShotConnection)
        elif self._workspace.project is self._project:
            self._pending_callback()

    def _start_training(self) -> None:
        if self._labelled is None:  # The job failed or was cancelled, and has reported that.
            self.deleteLater()
            return
        arguments = ["--task", _TASK, "--out", str(self._model_directory), "--minutes", str(self._minutes)]
        arguments += [f"--from={self._parent_model_name}"]
        arguments += [f"--validate-on={item.path}" for item in self._labelled.validation_items]
        self.show()
        self._trainer.start_training(self._project, (), arguments)

    def _show_step(self, step: dict[str, Any]) -> None:
        if not self.wasCanceled():
            elapsed_seconds = min(round(step["seconds"]), self.maximum())
            minutes, seconds = divmod(self.maximum() - elapsed_seconds, 60)
            self.setValue(elapsed_seconds)
            self.setLabelText(f"Training: {minutes}:{seconds:02d} remaining")

    def _on_training_ended(self, error_message: str) -> None:
        self.hide()
        if error_message:
            self._workspace.show_warning(error_message)
            self.deleteLater()
        else:
            self._predictor.model_list_changed.emit()
            self._call_when_idle(self._compare_meshes)

    def _compare_meshes(self) -> None:
        assert self._labelled
        # The callbacks outlive this dialog.
        parent, workspace, predictor, project = self._parent, self._workspace, self._predictor, self._project
        poses, parent_name, model_directory = self._labelled.scenes[0], self._parent_model_name, self._model_directory

        def build_meshes(progress_callback: ProgressCallback) -> tuple[list[GalleryItem], str]:
            from scanmend.app.models.model_card import read_card
            from scanmend.app.models.promotion import describe_validation
            from scanmend.app.workflows.learn_from_views import VALIDATION_CAVEAT, reconstruct_meshes

            titles = "Unfiltered", f"Before: {Path(parent_name).name}", f"After: {model_directory.name}"
            meshes = progress_callback(reconstruct_meshes(project, poses, parent_name, model_directory), len(titles))
            items = [create_mesh_item(title, *mesh) for title, mesh in zip(titles, meshes, strict=True)]
            return items, f"{describe_validation(read_card(model_directory))} {VALIDATION_CAVEAT}"

        def show_meshes(result: tuple[list[GalleryItem], str]) -> None:
            items, summary = result
            gallery = Gallery(parent, workspace, _TITLE, items, next(iter(poses.values()))[:3, :3])

            def use_model() -> None:
                if workspace.project is project:
                    predictor.select_model(model_directory.name, _TASK)
                    workspace.show_message(f"{model_directory.name} is now the current model.")
                use_button.setEnabled(False)

            use_button = theme.create_button("Use the new model", use_model)
            header = theme.create_row(theme.create_label(summary, wrap=True), use_button, stretch_index=0)
            header.setContentsMargins(8, 6, 8, 6)
            gallery.layout().setMenuBar(header)  # type: ignore[union-attr]
            gallery.show()

        workspace.jobs.start_job("Building meshes", build_meshes, show_meshes)
        self.deleteLater()

    def _abort_run(self) -> None:
        """Kill the run, as another project has been opened. The same settings resume it."""
        self._trainer.kill_process()
        self.deleteLater()
