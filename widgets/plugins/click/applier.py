"""Compute the masks for the prompts of the Click tool in the background, and apply them in order."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from scanmend.app.core.layer_types import FOREGROUND, PARTS
from scanmend.app.editing.layer_editor import LayerEditor
from scanmend.inference.sam.prompt import Prompt
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugins.click.alternatives import AlternativesOverlay
from scanmend.widgets.plugins.click.masks import iterate_masks
from scanmend.widgets.plugins.click.requests import AppliedMask, MaskRequest, restrict_mask, unravel_pixel
from scanmend.widgets.plugins.click.section import NEXT_MASK_SHORTCUT
from scanmend.widgets.session.documents import Document, ScanDocument
from scanmend.widgets.session.workers import Worker
from scanmend.widgets.views.base import View


class MaskApplier:
    """Computes masks on `mask_worker`. After each edit it calls `on_applied`, with True for an item's first mask."""

    def __init__(self, context: AppContext, mask_worker: Worker, on_applied: Callable[[bool], object]) -> None:
        self._context = context
        self._mask_worker = mask_worker
        self._on_applied = on_applied
        self.last_applied: AppliedMask | None = None
        self._pending_requests: list[Callable[[], object]] = []
        """Callbacks that submit the queued requests. The first is in progress."""

    def segment_at_pixel(self, pixel: int, *, is_correction: bool, view: View | None = None) -> None:
        """Segment at the flat index `pixel`. If `is_correction`, add the point to the previous prompt instead."""

        def create_request(document: Document) -> MaskRequest:
            position = unravel_pixel(document, pixel)
            if not (is_correction and (applied := self.get_correctable_mask())):
                return MaskRequest(Prompt((position,)))
            if applied.mask.flat[pixel]:
                prompt = replace(applied.prompt, negative_points=(*applied.prompt.negative_points, position))
            else:
                prompt = replace(applied.prompt, positive_points=(*applied.prompt.positive_points, position))
            return MaskRequest(prompt, applied, applied.first_mask)

        self._enqueue_request(create_request, view)

    def segment_in_box(self, pixels: np.ndarray, view: View) -> None:
        """Segment within the bounding box of the flat indices `pixels`."""

        def create_request(document: Document) -> MaskRequest:
            rows, columns = np.divmod(pixels, document.labels.shape[1])
            return MaskRequest(Prompt(box=(columns.min(), rows.min(), columns.max(), rows.max())))

        if len(pixels):
            self._enqueue_request(create_request, view)

    def apply_next_mask(self) -> None:
        """Replace the last applied mask with the next of its alternatives."""

        def create_request(_document: Document) -> MaskRequest | None:
            if not ((applied := self.get_correctable_mask()) and applied.overlay):
                return None
            index = (applied.overlay.applied_index + 1) % len(applied.alternatives)
            return MaskRequest(applied.prompt, applied, applied.alternatives[index], index)

        if applied := self.get_correctable_mask():
            self._enqueue_request(create_request, applied.view)

    def get_correctable_mask(self) -> AppliedMask | None:
        """Return the last applied mask, unless its item was left or has been edited since."""
        applied, document = self.last_applied, self._context.workspace.document
        is_current = applied and applied.document is document and document.labels.undo_stack[-1:] == applied.last_edits
        return applied if is_current else None

    def _enqueue_request(self, create_request: Callable[[Document], MaskRequest | None], view: View | None) -> None:
        """Queue a request, whose mask `view` clips. They run in order, because each may correct the previous one."""
        workspace, editing = self._context.workspace, self._context.editing
        document, task = workspace.document, editing.task
        assert document

        def start_next_request(error_message: str = "") -> None:
            if error_message:
                workspace.show_warning(error_message)
            del self._pending_requests[0]
            if self._pending_requests:
                self._pending_requests[0]()

        def is_current() -> bool:
            return document is workspace.document and task == editing.task

        def submit_request() -> None:
            if not is_current() or (request := create_request(document)) is None:
                start_next_request()
                return
            initial_edits = document.labels.undo_stack[-1:]
            part_ids = editing.editor.values if isinstance(document, ScanDocument) else None
            masks = iterate_masks(workspace.project, document, request.prompt, request.first_mask)

            def compute_mask() -> tuple[np.ndarray, np.ndarray]:
                mask = next(masks) if request.mask_index is None else request.first_mask
                assert mask is not None
                return mask, restrict_mask(mask, request, view, part_ids)

            def on_result(result: tuple[np.ndarray, np.ndarray]) -> None:
                if document.labels.undo_stack[-1:] != initial_edits:  # `part_ids` changed while it was being read
                    submit_request()
                    return
                if is_current():
                    self._apply_mask(document, request, result[1], view, chain([result[0]], masks))
                start_next_request()

            self._mask_worker.submit_request("click", compute_mask, on_result, start_next_request)

        self._pending_requests.append(submit_request)
        if len(self._pending_requests) == 1:
            submit_request()

    def _apply_mask(
        self,
        document: Document,
        request: MaskRequest,
        mask: np.ndarray,
        view: View | None,
        masks: Iterator[np.ndarray],
    ) -> None:
        """Apply `mask` to the labels. `masks` lazily yields all masks for a `request` that has a new prompt."""
        workspace, editing, corrected = self._context.workspace, self._context.editing, request.corrected
        if not mask.any():
            workspace.show_message("No part is there. To segment a large object, drag a box around it.")
            if corrected and corrected.overlay and request.mask_index is not None:
                corrected.overlay = replace(corrected.overlay, applied_index=request.mask_index)
            return
        is_first_mask, initial_edits = FOREGROUND.name not in document.labels.metadata, document.labels.undo_stack[-1:]
        editing.apply_edit(
            LayerEditor, lambda editor: editing.controller.apply_mask(editor, mask, is_correction=corrected is not None)
        )
        last_edits = document.labels.undo_stack[-1:]
        self.last_applied = applied = AppliedMask(request.prompt, request.first_mask, mask, document, view, last_edits)
        if corrected and corrected.overlay and request.mask_index is not None:
            applied.alternatives = corrected.alternatives
            applied.overlay = replace(corrected.overlay, applied_index=request.mask_index)
        else:
            # A pose is fitted in the background, so its edit comes later.
            is_unchanged = last_edits == initial_edits and editing.task == PARTS.name
            self._request_alternatives(applied, masks, is_unchanged=is_unchanged)
        self._on_applied(is_first_mask)

    def _request_alternatives(self, applied: AppliedMask, masks: Iterator[np.ndarray], *, is_unchanged: bool) -> None:
        def trace_masks() -> tuple[list[np.ndarray], AlternativesOverlay | None]:
            alternatives = list(masks)
            return alternatives, AlternativesOverlay.from_masks(alternatives) if len(alternatives) > 1 else None

        def on_result(result: tuple[list[np.ndarray], AlternativesOverlay | None]) -> None:
            applied.alternatives, applied.overlay = result
            if is_unchanged:
                hint = f"{NEXT_MASK_SHORTCUT} applies another" if applied.overlay else "Shift+click removes a region"
                self._context.workspace.show_message(f"The part already has this mask. {hint}.")
            self._context.display.changed.emit()  # also updates the commands' enabled states

        self._mask_worker.submit_request("alternatives", trace_masks, on_result)
