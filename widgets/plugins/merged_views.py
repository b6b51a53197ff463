"""Show all views of a scene together in the main window, where the tools edit them at once."""

from functools import partial
from typing import TYPE_CHECKING, cast

from scanmend.app.core.edit import Edit
from scanmend.app.io.items import Item
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.extension import Extension
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.session.documents import Document, ScanDocument, load_document

if TYPE_CHECKING:
    from scanmend.widgets.session.merged_document import MergedDocument


class MergedViewsExtension(Extension):
    """Adds the command that opens and closes a `MergedDocument`, and keeps that document current."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        context.predictor.changed.connect(self._show_prediction)
        context.workspace.labels_changed.connect(self._reload_views)

    @property
    def _document(self) -> MergedDocument | None:
        document = self.context.workspace.document
        return cast("MergedDocument", document) if document and document.is_combined else None

    def create_menus(self) -> Menus:
        def is_open() -> bool:
            return self._document is not None

        def is_enabled() -> bool:
            return is_open() or self.context.has_scan()

        text = "Show all views together…"
        return {"Scan": [Command("views", text, "axis-arrow", "Shift+F3", self._toggle_views, is_enabled, is_open)]}

    def _toggle_views(self) -> None:
        from scanmend.widgets.dialogs.multiview import MergedViewsDialog

        if self._document:
            self.context.workspace.show_single_item()
        else:
            MergedViewsDialog(self.context.window, self.context.workspace).open()

    def _show_prediction(self) -> None:
        predictor = self.context.predictor
        if document := self._document:
            prediction = predictor.get_current_prediction()
            self._draw_edit(document.labels.set_prediction(predictor.task, prediction, predictor.model_id))

    def _reload_views(self, items: list[Item]) -> None:
        """Read those of `items` again whose documents the workspace has discarded as stale."""
        workspace, document = self.context.workspace, self._document
        for view_index, view in enumerate(document.views if document else ()):
            if view.item in items and view.item not in workspace.documents:
                assert workspace.project is not None
                load = partial(load_document, workspace.project, view.item, workspace.writer, workspace.display_mode)
                workspace.load_worker.submit_request(view.item, load, partial(self._replace_view, document, view_index))

    def _replace_view(self, document: MergedDocument | None, view_index: int, view: Document) -> None:
        if document is None or document is not self._document or not isinstance(view, ScanDocument):
            return
        if view.labels.fingerprint == document.views[view_index].labels.fingerprint:
            self.context.editing.commit_edit()
            self.context.workspace.documents[view.item] = document.views[view_index] = view
            for edit in document.labels.replace_view(view_index, view.labels):
                self._draw_edit(edit)
            self.context.editing.edit_committed.emit()

    def _draw_edit(self, edit: Edit | None) -> None:
        if edit and len(edit.indices):
            self.context.editing.edit_applied.emit(edit)
