"""The commands for the selected items of the list."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QMenu

from scanmend.app.core.counts import format_count
from scanmend.app.core.layer_metadata import ReviewStatus
from scanmend.app.core.notes import SPLITS, Split
from scanmend.app.io.items import Item, get_item_noun
from scanmend.app.models.registry import load_model
from scanmend.app.project.project import Project
from scanmend.app.review.item_index import Facet
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.progress import ProgressCallback
from scanmend.app.workflows import bulk_edit
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugins.review.dialogs import TagDialog
from scanmend.widgets.plugins.review.note_writer import NoteWriter

_STATUS_TITLES: dict[ReviewStatus, str] = {
    "approved": "Approve",
    "submitted": "Submit for review",
    "rejected": "Reject",
    "draft": "Back to draft",
    "skipped": "Skip",
}


class BulkCommands:
    """Fills the context menu of the item list. Each command is a background job that reports what it skipped."""

    def __init__(self, context: AppContext, note_writer: NoteWriter) -> None:
        self._context, self._note_writer = context, note_writer

    def populate_menu(self, menu: QMenu) -> None:
        """Add the commands for the selected items to `menu`."""
        context, items = self._context, self._context.item_listing.selected_items
        if items:
            menu.addAction(format_count(len(items), get_item_noun(items))).setEnabled(False)
            for status, title in _STATUS_TITLES.items():
                menu.addAction(title, partial(self._set_status, items, status))
            menu.addSeparator()
            menu.addAction("Tags…", partial(self.prompt_for_tags, items))
            pin_menu = menu.addMenu("Pin to")
            for split in (*SPLITS, None):
                pin_menu.addAction((split or "no split").capitalize(), partial(self._pin_split, items, split))
            menu.addSeparator()
            menu.addAction("Predict and score", lambda: context.project_scores.predict_items(items))
            menu.addAction("Save predictions as drafts", partial(self._save_predictions, items))
            menu.addAction("Export…", partial(self._open_export_dialog, items))
            menu.addSeparator()
        menu.addAction(context.actions["select_all_items"])

    def prompt_for_tags(self, items: Sequence[Item]) -> None:
        """Open the dialog that edits the tags of `items`."""
        context = self._context

        def change_tags(added_tags: list[str], removed_tags: list[str]) -> None:
            context.workspace.run_project_job(
                "Tagging",
                lambda project, callback: bulk_edit.change_tags(project, items, added_tags, removed_tags, callback),
                changed_items=items,
            )

        def change_item_tags(added_tags: list[str], removed_tags: list[str]) -> None:
            """Use no job, so that the current item can be tagged while another job runs."""
            change = partial(
                bulk_edit.change_item_tags, item=items[0], added_tags=added_tags, removed_tags=removed_tags
            )
            self._note_writer.submit_write(items[0], change, "The tags")

        item_tags = [context.project_scores.get_state(item).notes.tags for item in items]
        on_changed = change_tags if len(items) > 1 else change_item_tags
        TagDialog(context.window, item_tags, context.item_listing.count_values(Facet.TAG), on_changed).open()

    def _set_status(self, items: Sequence[Item], status: ReviewStatus) -> None:
        layers = {item: self._context.predictor.get_task_for_item(item) for item in items}
        self._context.workspace.run_project_job(
            "Setting the status",
            lambda project, callback: bulk_edit.set_statuses(project, layers, status, callback),
            changes_labels=True,
            changed_items=items,
        )

    def _pin_split(self, items: Sequence[Item], split: Split | None) -> None:
        self._context.workspace.run_project_job(
            "Pinning",
            lambda project, callback: bulk_edit.pin_items(project, items, split, callback),
            changed_items=items,
        )

    def _save_predictions(self, items: Sequence[Item]) -> None:
        predictor = self._context.predictor
        name, task, threshold = predictor.model_name, predictor.task, predictor.thresholds.get(predictor.model_name)
        task_items = [item for item in items if predictor.get_task_for_item(item) == task]

        def save_predictions(project: Project, progress_callback: ProgressCallback) -> BatchReport:
            model = load_model(name, task, project).at(threshold)
            return bulk_edit.save_predictions(project, task_items, model, progress_callback)

        self._context.workspace.run_project_job(
            "Predicting", save_predictions, changes_labels=True, changed_items=task_items
        )

    def _open_export_dialog(self, items: Sequence[Item]) -> None:
        from scanmend.widgets.dialogs.import_export import ExportDialog

        ExportDialog(self._context.window, self._context.workspace, items).open()
