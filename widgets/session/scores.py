"""Each model's score and kinds of error on every item in the project."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING

from scanmend.app.io.items import Item
from scanmend.app.models.registry import load_model
from scanmend.app.review.disagreement import Disagreement, select_label_error
from scanmend.app.review.item_index import NO_LABELS, Facet
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.progress import ProgressCallback
from scanmend.widgets.session.display import Display
from scanmend.widgets.session.editing import EditSession
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.statuses import OUTDATED, Flag, ItemState, ProjectStatuses
from scanmend.widgets.session.workspace import Workspace

if TYPE_CHECKING:
    from scanmend.app.workflows.review import ItemReview


class Measure(Enum):
    """A result of a model. `(measure, model_name)` is its scope in the index."""

    SCORE = auto()
    UNCERTAINTY = auto()
    SUSPICION = auto()
    """Its scope also has the terms for the kinds of error."""


class ProjectScores(ProjectStatuses):
    """Adds the results of models to the statuses, for the item list and the summary."""

    def __init__(self, workspace: Workspace, predictor: Predictor, editing: EditSession, display: Display) -> None:
        super().__init__(workspace, predictor)
        self._display = display
        self._reviews: dict[str, dict[Item, ItemReview]] = {}
        self._tasks_by_model: dict[str, str] = {}
        for signal in (editing.edit_committed, display.changed):
            signal.connect(self._update_current_item)
        editing.edit_committed.connect(self._update_combined_items)
        predictor.model_reloaded.connect(self._clear_model_scores)

    @property
    def item_scores(self) -> dict[Item, ItemReview]:
        """The current model's results on the items that `predict_items` has covered."""
        return self._reviews.get(self._predictor.model_name, {})

    def list_model_names(self) -> list[str]:
        """Return the models of the current task that have scores."""
        return [name for name, task in self._tasks_by_model.items() if task == self._predictor.task]

    def get_score(self, item: Item) -> float | None:
        """Return the current model's primary metric on `item`, or None if it is not known."""
        return self.index.get_number((Measure.SCORE, self._get_model_name(item)), item)

    def get_label_error(self, item: Item) -> Disagreement | None:
        """Return the disagreement that makes the approved labels of `item` suspect, if there is one."""
        name = self._get_model_name(item)
        review = self._reviews.get(name, {}).get(item)
        is_current = self.index.get_number((Measure.SUSPICION, name), item) is not None
        is_approved = self.get_status(item) == "approved"
        return select_label_error(review.disagreements) if review and is_current and is_approved else None

    def suggest_item(self) -> Item | None:
        """Return the item that is most useful to label next, or None."""
        from scanmend.app.workflows.review import suggest_next_item

        candidates = {item: entry for item, entry in self.item_scores.items() if self.get_status(item) != "skipped"}
        finished_items = {item for item in candidates if self.get_status(item) in ("approved", "submitted")}
        return suggest_next_item(candidates, finished_items)

    def predict_all(self) -> None:
        """Score the current model on every item, in a background job."""
        self.predict_items(None)

    def predict_items(
        self, items: Sequence[Item] | None, names: Sequence[str] = (), on_scored: Callable[[], object] = lambda: None
    ) -> None:
        """Score the models `names`, by default the current one, on `items` or else on all, in a background job."""
        workspace, predictor = self._workspace, self._predictor
        project, task = workspace.project, predictor.task
        thresholds = {name: predictor.thresholds.get(name) for name in names or [predictor.model_name]}
        task_items = items and [item for item in items if predictor.get_task_for_item(item) == task]
        type Results = dict[str, tuple[dict[Item, ItemReview], BatchReport]]

        def score_items(progress_callback: ProgressCallback) -> Results:
            from scanmend.app.workflows.review import review_project

            assert project is not None
            workspace.flush_writes()
            models = {name: load_model(name, task, project).at(threshold) for name, threshold in thresholds.items()}
            return {
                name: review_project(project, model, progress_callback, task_items) for name, model in models.items()
            }

        def store_scores(results: Results) -> None:
            for name, (reviews, _) in results.items():
                self._store_reviews(name, task, reviews)
            reports = [report for _, report in results.values()]
            workspace.show_report(replace(reports[0], errors=[error for entry in reports for error in entry.errors]))
            self.scores_reset.emit()
            on_scored()

        workspace.jobs.start_job("Predicting", score_items, store_scores)

    def store_state(self, item: Item, state: ItemState) -> None:
        """Also discard the results that compared a model with a former version of a layer of `item`."""
        old_layers = self.get_state(item).metadata
        for name, layer in self._tasks_by_model.items():
            old, new = old_layers.get(layer), state.metadata.get(layer)
            if old and (new is None or new.modified_at != old.modified_at):
                self.index.set_terms((Measure.SUSPICION, name), item, ())
                for measure in (Measure.SCORE, Measure.SUSPICION):
                    self.index.set_number((measure, name), item, None)
        super().store_state(item, state)

    def _get_model_name(self, item: Item) -> str:
        return self._predictor.model_names[self._predictor.get_task_for_item(item)]

    def _store_reviews(self, name: str, task: str, reviews: dict[Item, ItemReview]) -> None:
        self._reviews[name], self._tasks_by_model[name] = self._reviews.get(name, {}) | reviews, task
        for item, review in reviews.items():
            label_error = select_label_error(review.disagreements)
            terms = [(Facet.ERROR, str(disagreement.kind)) for disagreement in review.disagreements]
            terms += [(Facet.FLAG, Flag.LABEL_ERROR)] if label_error and review.is_approved else []
            self.index.set_terms((Measure.SUSPICION, name), item, terms)
            self.index.set_number((Measure.SUSPICION, name), item, label_error.suspicion if label_error else None)
            self.index.set_number((Measure.SCORE, name), item, review.score)
            self.index.set_number((Measure.UNCERTAINTY, name), item, review.uncertainty)

    def _reset_states(self) -> None:
        self._reviews, self._tasks_by_model = {}, {}
        super()._reset_states()

    def _clear_model_scores(self, name: str) -> None:
        self._reviews.pop(name, None)
        for measure in Measure:
            self.index.clear_scope((measure, name))
        self.changed.emit()

    def _update_combined_items(self) -> None:
        """Update the items that a step in a document of several items has changed."""
        if (document := self._workspace.document) and document.is_combined:
            for member in document.changed_documents:
                self.store_state(member.item, self.get_state(member.item).apply_document(member))
                self.index.set_number((Measure.SCORE, self._predictor.model_name), member.item, None)
            self.changed.emit()

    def _update_current_item(self) -> None:
        if (document := self._workspace.document) and not document.is_combined:
            item, predictor, scores = document.item, self._predictor, self._display.scores
            previous_state = self.get_score(item), self.get_state(item)
            self.store_state(item, previous_state[1].apply_document(document))
            self._tasks_by_model[predictor.model_name] = predictor.task
            if self.get_status(item) in (NO_LABELS, OUTDATED):
                self.index.set_number((Measure.SCORE, predictor.model_name), item, None)
            elif scores and not predictor.comparison_model_name:
                self.index.set_number((Measure.SCORE, predictor.model_name), item, next(iter(scores.values())))
            if previous_state != (self.get_score(item), self.get_state(item)):
                self.changed.emit()
