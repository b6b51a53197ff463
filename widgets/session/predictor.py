"""Runs models on a worker thread: on the current item first, and then on the adjacent items."""

from dataclasses import dataclass, replace
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from scanmend.app.core.errors import ScanmendError, format_cause
from scanmend.app.core.layer_types import ARTEFACTS, PARTS, VOXELS
from scanmend.app.core.prediction import Prediction
from scanmend.app.io.items import Item
from scanmend.app.io.sam_weights import find_sam
from scanmend.app.models.model import Model
from scanmend.app.models.registry import get_current_model_name, get_model_revision, load_model
from scanmend.app.project.project import Project
from scanmend.app.tasks.parts.task import SAM_INPUTS
from scanmend.app.tasks.registry import get_task, list_task_names
from scanmend.app.utils.progress import MODEL_PROGRESS, CancelledError
from scanmend.widgets.session.documents import Document, PredictionResult
from scanmend.widgets.session.messages import format_for_window
from scanmend.widgets.session.workers import Worker
from scanmend.widgets.session.workspace import Workspace

_PREDICTION_DELAY_MS = 60
_CANCELLED_MESSAGE = "Cancelled. Scan > Recover the cameras starts again."


@dataclass(frozen=True, eq=False)
class OtherVersion:
    """A conflicting version of the current labels, in the form that the views draw."""

    prediction: Prediction | None
    """None if that version deletes the labels."""
    captions: tuple[str, str]
    """The captions of the labels and of this version."""


class Predictor(QObject):
    """Holds the current task, each task's model and the thresholds, and requests their predictions."""

    changed = Signal()
    """Emitted when the task, a model, a threshold or the current item's prediction changes."""
    prediction_failed = Signal(object, object)
    """Emitted on the worker thread, with the item and the exception."""
    model_list_changed = Signal()
    model_reloaded = Signal(str)
    """Emitted with the name of a model that is reloaded because its files or its inputs have changed."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.scan_task = list_task_names()[0]
        """The task that is displayed for scans."""
        self.model_names = {task: task for task in list_task_names()}
        self.comparison_model_name: str | None = None
        """The name of a second model, whose prediction replaces the ground truth in compare mode."""
        self.other_version: OtherVersion | None = None
        """While it is set, it is displayed in place of the prediction."""
        self.thresholds: dict[str, float] = {}
        """The thresholds that the user has changed, by model name."""
        self.load_errors: dict[str, str] = {}
        self.worker = Worker("model", self)
        self._workspace, self._requested_task = workspace, self.scan_task
        self._models: dict[str, Model] = {}
        self._model_versions: dict[str, object] = {}
        self._thresholded_cache: dict[str, tuple[Prediction, Prediction]] = {}
        workspace.project_opened.connect(self._on_project_opened)
        self._delay_timer = QTimer(self, singleShot=True, interval=_PREDICTION_DELAY_MS)
        self._delay_timer.timeout.connect(self._request_predictions)
        workspace.item_changed.connect(self._schedule_predictions)
        workspace.document_loaded.connect(self._schedule_predictions)
        workspace.image_set_changed.connect(self._request_and_notify)
        self.model_reloaded.connect(self.model_list_changed)

    @property
    def task(self) -> str:
        """The name of the current item's task."""
        return self.get_task_for_item(self._workspace.item)

    def get_task_for_item(self, item: Item | None) -> str:
        """Return the name of the task that is displayed for `item`."""
        if item and item.is_image_set:
            return VOXELS.name
        workspace = self._workspace
        document = workspace.document if item is None or item == workspace.item else workspace.documents.get(item)
        return ARTEFACTS.name if document and not document.supports_layer(self.scan_task) else self.scan_task

    @property
    def is_idle(self) -> bool:
        """Whether no prediction is scheduled or running."""
        return self.worker.is_idle and not self._delay_timer.isActive()

    @property
    def model_name(self) -> str:
        """The name of the current task's model."""
        return self.model_names[self.task]

    @property
    def model(self) -> Model | None:
        """The task's model at the user's threshold, once it has loaded."""
        model = self._models.get(self.model_name)
        return model and model.at(self.thresholds.get(self.model_name))

    @property
    def model_id(self) -> str:
        """The id of the model that produced the displayed prediction."""
        result = self.get_result()
        return result.resolved_model.id if result else ""

    @property
    def is_pending(self) -> bool:
        """Whether the current sample has no result yet. An outdated prediction may still be displayed."""
        result, document = self.get_result(), self._workspace.document
        return document is not None and (result is None or result.sample is not document.sample)

    @property
    def error_message(self) -> str:
        """The error message of the current item's prediction, or an empty string."""
        result = self.get_result()
        return result.error_message if result else ""

    def get_result(self, name: str | None = None) -> PredictionResult | None:
        """Return the current item's cached result from the model `name`, by default the current model."""
        document = self._workspace.document
        return document.prediction_cache.get(name or self.model_name) if document else None

    def get_current_prediction(self) -> Prediction | None:
        """Return the prediction that may be copied to the labels, or None while it is outdated."""
        return None if self.is_pending or self.other_version else self.get_prediction()

    def get_prediction(self, name: str | None = None) -> Prediction | None:
        """Return the current item's prediction from the model `name` at the user's threshold, if it is available."""
        if self.other_version:
            return self.other_version.prediction
        name = name or self.model_name
        unthresholded = result.prediction if (result := self.get_result(name)) else None
        if unthresholded is None or name not in self.thresholds:
            return unthresholded
        if (
            name not in self._thresholded_cache
            or self._thresholded_cache[name][0] is not unthresholded
            or self._thresholded_cache[name][1].threshold != self.thresholds[name]
        ):
            self._thresholded_cache[name] = unthresholded, replace(unthresholded, threshold=self.thresholds[name])
        return self._thresholded_cache[name][1]

    def set_task(self, task: str) -> None:
        """Make `task` current. If the current item's type does not support it, show the first item that does."""
        workspace = self._workspace
        workspace.document_closing.emit()
        self.scan_task = self.scan_task if get_task(task).uses_image_sets else task
        self.comparison_model_name = None
        if workspace.item and self.task != task:
            workspace.show_item(
                next((item for item in workspace.ordered_items if self.get_task_for_item(item) == task), workspace.item)
            )
        self._request_and_notify()

    def set_threshold(self, threshold: float) -> None:
        """Set the current model's `threshold`."""
        self.thresholds[self.model_name] = threshold
        self.changed.emit()

    def set_comparison_model(self, name: str | None) -> None:
        """Compare against the model `name`, or against the labels if it is None."""
        self.comparison_model_name = name
        self._request_and_notify()

    def set_other_version(self, version: OtherVersion | None) -> None:
        """Compare the labels with `version`, or with the prediction again if it is None."""
        self.other_version, self.comparison_model_name = version, None
        self.changed.emit()

    def select_model(self, name: str, task: str | None = None) -> None:
        """Make the model `name` the project's model for `task`.

        In a read-only project this lasts until it is closed.
        """
        project, task = self._workspace.project, task or self.task
        self.model_names[task] = name
        self.load_errors.pop(name, None)
        if project is not None:
            project.settings.models[task] = name
            self._workspace.save_settings()
        if task == PARTS.name:
            self._discard_part_model_dependants()
        self._request_and_notify()

    def preview_model(self, name: str, task: str) -> None:
        """Display the model `name` against the labels of `task`, without storing it in the project's settings."""
        self.model_names[task] = name
        self.comparison_model_name = None
        self.set_task(task)

    def try_select_model(self, name: str) -> None:
        """Select the model `name` if it loads and supports the current task; otherwise only report the error."""
        task, project = self.task, self._workspace.project
        self._workspace.background_worker.submit_request(
            "try", lambda: load_model(name, task, project), lambda _: self.select_model(name, task)
        )

    def reload_models(self) -> None:
        """Discard all models and predictions, after the workcell or the CAD meshes have changed."""
        self.worker.cancel_requests()
        self._models = {}
        self.load_errors = {}
        for document in self._workspace.documents.values():
            document.prediction_cache.clear()
        for name in self.model_names.values():
            self.model_reloaded.emit(name)
        self._request_and_notify()

    def _discard_part_model_dependants(self) -> None:
        """Discard the loaded models that build on the part model, and their predictions."""
        for name in [name for name, model in self._models.copy().items() if model.load_part_model]:
            self._models.pop(name, None)
            for document in self._workspace.documents.values():
                document.prediction_cache.pop(name, None)
            self.model_reloaded.emit(name)

    def _on_project_opened(self) -> None:
        project = self._workspace.project
        assert project is not None
        self.worker.cancel_requests()
        self._models = {}
        self.model_names = {task: get_current_model_name(project, task) for task in list_task_names()}
        self.comparison_model_name, self.load_errors, self.thresholds, self._thresholded_cache = None, {}, {}, {}

    def _request_and_notify(self) -> None:
        self._request_predictions()
        self.changed.emit()

    def _schedule_predictions(self) -> None:
        """Delay the requests, so that the scan is drawn before a model occupies all cores."""
        self._delay_timer.start()
        self._request_predictions()

    def _request_predictions(self) -> None:
        workspace = self._workspace
        self.worker.clear_queue()
        if self._requested_task != self.task:
            self._requested_task, self.comparison_model_name = self.task, None
            self.changed.emit()
        if workspace.document is None or workspace.project is None or self._delay_timer.isActive():
            return
        adjacent_documents = [
            workspace.documents[item] for item in workspace.get_adjacent_items() if item in workspace.documents
        ]
        for document in (*adjacent_documents, workspace.document):
            for name in filter(None, (self.comparison_model_name, self.model_name)):
                if self.get_task_for_item(document.item) == self.task and name not in self.load_errors:
                    predict = partial(self._predict_document, workspace.project, self.task, name, document)
                    self.worker.submit_request(
                        (document.item, name), predict, self._on_result, partial(self._on_error, name, document)
                    )

    def _load_model(self, project: Project, task: str, name: str) -> Model:
        """Return the model `name`, reloaded if its files have changed. A deleted model stays in use."""
        models, version = self._models, get_model_revision(name, project)
        if name in models and version not in (None, self._model_versions[name]):
            del models[name]
            self.model_reloaded.emit(name)
        if name not in models:
            self._model_versions[name] = version
            model = load_model(name, task, project)
            if model.card.inputs == SAM_INPUTS and find_sam() is None:  # a download needs the user's consent
                raise ScanmendError(f"The model {name} needs SAM. Choose it again in the list of models to get that.")
            models[name] = model
        return models[name]

    def _predict_document(self, project: Project, task: str, name: str, document: Document) -> Document | None:
        """Cache the prediction of the model `name` in `document`.

        Return `document`, or None if it was already cached.
        """
        model, sample = self._load_model(project, task, name), document.sample
        cached_result = document.prediction_cache.get(name)
        if cached_result and cached_result.model is model and cached_result.sample is sample:
            return None
        workspace = self._workspace
        is_current = document is workspace.document
        try:
            with (
                workspace.jobs.track_background_job(
                    "Recovering the cameras", lambda: document is not workspace.document
                ) as progress_callback,
                MODEL_PROGRESS.set(progress_callback),
            ):
                document.prediction_cache[name] = PredictionResult(sample, model, document.predict(model))
        except CancelledError:
            if document is workspace.document and is_current:
                document.prediction_cache[name] = PredictionResult(sample, model, None, _CANCELLED_MESSAGE)
        except Exception as error:  # cached, so that it is not retried; the worker reports it
            error_message = format_for_window(format_cause(error))
            document.prediction_cache[name] = PredictionResult(sample, model, None, error_message)
            self.prediction_failed.emit(document.item, error)
            raise
        return document

    def _on_result(self, document: Document | None) -> None:
        if document and document is self._workspace.document:
            self.changed.emit()

    def _on_error(self, name: str, document: Document, error_message: str) -> None:
        if name not in self._models:
            self.load_errors[name] = error_message
            self._workspace.show_warning(error_message)
            self._request_and_notify()
            return
        if document is self._workspace.document:
            self._workspace.show_warning(f"The model {name} failed on {document.item.name}: {error_message}")
            self.changed.emit()
