"""Load SAM, and embed the images of the current and adjacent scans before they are clicked."""

from collections.abc import Callable
from functools import partial
from weakref import WeakSet

from scanmend.app.core.layer_types import PARTS
from scanmend.app.models.registry import get_current_model_name
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugins.click.masks import is_sam_attached, prepare_segmenter
from scanmend.widgets.plugins.click.section import TOOL_NAME, MaskSource
from scanmend.widgets.session.documents import Document, ScanDocument
from scanmend.widgets.session.workers import Worker


class SamLoader:
    """Embeds on `embedding_worker`. `on_changed` gets the document that became ready, or None when loading starts."""

    def __init__(
        self, context: AppContext, embedding_worker: Worker, on_changed: Callable[[Document | None], object]
    ) -> None:
        self._context = context
        self._embedding_worker = embedding_worker
        """SAM takes seconds to embed an image. Until it finishes, masks come from the geometry alone."""
        self._on_changed = on_changed
        self._prepared_documents: WeakSet[Document] = WeakSet()
        """The documents for which loading SAM has ended, even if it is not installed or has failed."""

    def request_sam(self, *, required: bool) -> None:
        """Offer to download SAM if it is missing. Unless it is `required`, the offer is made only once."""
        from scanmend.widgets.dialogs.sam import ensure_sam_available

        ensure_sam_available(self._context.window, self._context.workspace, self._on_sam_available, required=required)

    def _on_sam_available(self) -> None:
        project, predictor = self._context.workspace.project, self._context.predictor
        is_default = project is not None and PARTS.name not in project.settings.models
        if is_default and predictor.task == predictor.model_name == PARTS.name:  # SAM may be new, which changes it
            predictor.preview_model(get_current_model_name(project, PARTS.name), PARTS.name)
        self._prepared_documents.clear()
        self.prefetch_embeddings()

    def prefetch_embeddings(self) -> None:
        """Compute the image embeddings of the current scan, and then of the adjacent scans."""
        workspace = self._context.workspace
        if self._context.editing.tool != TOOL_NAME:
            return
        self._embedding_worker.clear_queue()
        for item in (*workspace.get_adjacent_items(), workspace.item):
            if item and isinstance(document := workspace.documents.get(item), ScanDocument):
                self._embedding_worker.submit_request(
                    item,
                    partial(prepare_segmenter, workspace.project, document),
                    partial(self._on_prepared, document),
                    partial(self._on_prepared, document),
                )
        self._on_changed(None)

    def _on_prepared(self, document: Document, error_message: str | None) -> None:
        self._prepared_documents.add(document)
        if error_message:
            self._context.workspace.show_warning(error_message)
        self._on_changed(document)

    def get_mask_source(self) -> MaskSource | None:
        """Return what the masks of the current scan are computed from, or None for an image set."""
        document = self._context.workspace.document
        if not isinstance(document, ScanDocument):
            return None
        if document.scan.picture is None:
            return MaskSource.NO_IMAGE
        if is_sam_attached(document):
            return MaskSource.SAM_READY
        return MaskSource.SAM_UNAVAILABLE if document in self._prepared_documents else MaskSource.SAM_LOADING
