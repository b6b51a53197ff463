"""Click segmentation: hovering previews a mask, a click applies it, and Shift+clicks correct it."""

from collections.abc import Iterable
from functools import partial

from scanmend.app.photogrammetry.camera_recovery import MIN_RECOVERY_PHOTO_COUNT
from scanmend.inference.sam.prompt import Prompt
from scanmend.widgets.panels.inspector import Section
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.extension import Extension
from scanmend.widgets.plugin_api.task_ui import TaskUI
from scanmend.widgets.plugins.click.applier import MaskApplier
from scanmend.widgets.plugins.click.gesture import PromptGesture
from scanmend.widgets.plugins.click.masks import iterate_masks
from scanmend.widgets.plugins.click.propagation import start_propagation
from scanmend.widgets.plugins.click.requests import unravel_pixel
from scanmend.widgets.plugins.click.sam_loader import SamLoader
from scanmend.widgets.plugins.click.section import NEXT_MASK_SHORTCUT, TOOL_NAME, ClickSection
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.session.documents import Document, ImageSetDocument, ScanDocument
from scanmend.widgets.session.workers import Worker
from scanmend.widgets.tools.tool import Tool, bind_to_scan_views
from scanmend.widgets.views.base import View
from scanmend.widgets.views.mask_preview import MaskPreview

_ALTERNATIVES_OVERLAY = "click alternatives"
_HINT = "Click a part to apply the previewed mask, or drag a box around it. Shift+click adds or removes a region."


class ClickSegmentationExtension(Extension):
    """Adds the Click tool to the tasks that support it, and propagates masks across an image set."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self._mask_worker = Worker("masks", self)
        self.applier = MaskApplier(context, self._mask_worker, self._on_mask_applied)
        self._sam_loader = SamLoader(context, Worker("embeddings", self), self._on_sam_changed)
        self._hovered: tuple[View, int] | None = None
        self._tool_name = ""
        self.section = ClickSection(self.applier.apply_next_mask)
        self._mask_worker.failed.connect(context.workspace.show_warning)
        context.editing.selection_changed.connect(self._on_selection_changed)
        context.workspace.item_changed.connect(self._sam_loader.prefetch_embeddings)
        context.workspace.document_loaded.connect(self._sam_loader.prefetch_embeddings)
        context.display.changed.connect(self._update_state)

    def create_sections(self) -> Iterable[Section]:
        return [Section(self.section)]

    def create_tools_for_task(self, task_ui: TaskUI) -> Iterable[Tool]:
        gestures = bind_to_scan_views(partial(PromptGesture, self.applier))
        return (
            [Tool(TOOL_NAME, "Click", "creation", "Z", _HINT, gestures, on_hover=self._update_preview)]
            if task_ui.supports_click_tool
            else []
        )

    def create_menus(self) -> Menus:
        return {
            "Edit": [
                Command(
                    "next_mask",
                    "Next mask for the last click",
                    "",
                    NEXT_MASK_SHORTCUT,
                    self.applier.apply_next_mask,
                    lambda: (applied := self.applier.get_correctable_mask()) and applied.overlay,
                ),
                Command(
                    "carry_mask",
                    "Propagate the last mask to all images",
                    "",
                    "",
                    self._propagate_mask,
                    self._can_propagate,
                ),
            ],
            "Model": [
                Command("sam", "Use images for clicks…", "", "", partial(self._sam_loader.request_sam, required=True))
            ],
        }

    def _on_mask_applied(self, is_first_mask: bool) -> None:
        if self._hovered:
            self._update_preview(None, None)
        self._update_state()
        image_set = self.context.workspace.image_set
        if image_set and is_first_mask and self._can_propagate() and len(image_set.photos) >= MIN_RECOVERY_PHOTO_COUNT:
            self._propagate_mask()

    def _on_sam_changed(self, prepared_document: Document | None) -> None:
        if self._hovered and prepared_document and prepared_document is self.context.workspace.document:
            self._update_preview(*self._hovered)
        self._update_state()

    def _update_state(self) -> None:
        """Update the panel's section, and the outlines of the alternatives."""
        is_active = self.context.editing.tool == TOOL_NAME
        applied = self.applier.get_correctable_mask() if is_active else None
        overlay = applied.overlay if applied else None
        self.section.show_state(
            self._sam_loader.get_mask_source() if is_active else None,
            overlay.applied_index if overlay else 0,
            len(overlay.outlines) if overlay else 0,
        )
        canvas = self.context.scan_presenter.primary_canvas
        if canvas.overlays.get(_ALTERNATIVES_OVERLAY) is not overlay:
            canvas.set_overlay(_ALTERNATIVES_OVERLAY, overlay)

    def _can_propagate(self) -> bool:
        document, applied = self.context.workspace.document, self.applier.last_applied
        return isinstance(document, ImageSetDocument) and applied is not None and applied.document is document

    def _propagate_mask(self) -> None:
        applied = self.applier.last_applied
        assert applied and isinstance(applied.document, ImageSetDocument)
        start_propagation(self.context, applied.document, applied.mask)

    def _update_preview(self, view: View | None, pixel: int | None) -> None:
        document = self.context.workspace.document
        if self._hovered and pixel is None:
            self._hovered[0].canvas.set_overlay(TOOL_NAME, None)
        self._hovered = None if view is None or pixel is None else (view, pixel)
        if view is None or pixel is None or document is None or view.canvas.image is None:
            return
        scan = self.context.workspace.scan

        def show_preview(preview: MaskPreview | None) -> None:
            if self._hovered and document is self.context.workspace.document:
                view.canvas.set_overlay(TOOL_NAME, preview)

        prompt = Prompt((unravel_pixel(document, pixel),))
        project = self.context.workspace.project
        masks = iterate_masks(project, document, prompt)
        shows_photo = scan is None or self.context.display.style.display_mode == "picture"
        background = document.base_image if shows_photo else None
        self._mask_worker.submit_request(
            "hover", lambda: MaskPreview.from_mask(next(masks), scan, background), show_preview, str
        )

    def _on_selection_changed(self) -> None:
        previous_tool_name, self._tool_name = self._tool_name, self.context.editing.tool
        document = self.context.workspace.document
        if self._tool_name == TOOL_NAME != previous_tool_name and document and not self.context.editing.has_cloud:
            self._sam_loader.prefetch_embeddings()
            if not isinstance(document, ScanDocument) or document.scan.picture is not None:
                self._sam_loader.request_sam(required=isinstance(document, ImageSetDocument))
        self._update_state()
