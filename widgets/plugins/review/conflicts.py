"""Settling a merge conflict side by side in Compare."""

from collections.abc import Iterable
from functools import partial
from typing import cast

from scanmend.app.core.layer_metadata import Box
from scanmend.app.project.project import Project
from scanmend.app.review.item_index import Facet
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.workflows.conflicts import VersionComparison, compare_versions, settle_conflict
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.extension import Dock, Extension
from scanmend.widgets.plugin_api.task_ui import TaskUI
from scanmend.widgets.plugins.review.conflict_panel import CHOICE_TEXTS, ConflictPanel, describe_version
from scanmend.widgets.plugins.review.pins import Pin, PinDisplay, compute_box
from scanmend.widgets.session.commands import Command, Menus
from scanmend.widgets.session.documents import Document
from scanmend.widgets.session.predictor import OtherVersion
from scanmend.widgets.session.statuses import Flag
from scanmend.widgets.style import theme
from scanmend.widgets.tools.tool import Tool

_DOCK_NAME = "conflict"
_CHOICE_COLOURS = {None: theme.TEXT, False: theme.ACCENT, True: theme.ERROR}


class ConflictExtension(Extension):
    """Shows the other version in place of the prediction. Choices change nothing until the conflict is settled."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context)
        self.panel: ConflictPanel | None = None
        self._pins = PinDisplay(context, "conflict")
        self._comparison: VersionComparison | None = None
        self._document: Document | None = None
        """The document of `_comparison`."""
        self._choices: list[bool | None] = []
        self._region_pins: list[tuple[int, Box | None]] = []
        self._region_index = 0
        self._previous_layout = ""
        self._is_requested = False
        """Whether the conflict opens once the current item has loaded."""
        context.workspace.item_changed.connect(self._on_item_changed)
        context.display.changed.connect(self._on_display_changed)
        context.editing.edit_committed.connect(self._on_edit_committed)

    def create_menus(self) -> Menus:
        def is_open() -> bool:
            return self._comparison is not None

        return {
            "Review": [
                Command(
                    "settle_conflict",
                    "Settle the next conflict",
                    "source-merge",
                    "F9",
                    self.open_next_conflict,
                    self.context.has_project,
                ),
                Command(
                    "keep_ours",
                    "Keep our region",
                    "",
                    "Alt+Left",
                    partial(self._choose, False, False),
                    is_open,
                    is_in_menu=False,
                ),
                Command(
                    "take_theirs",
                    "Take their region",
                    "",
                    "Alt+Right",
                    partial(self._choose, True, False),
                    is_open,
                    is_in_menu=False,
                ),
            ]
        }

    def create_tools_for_task(self, task_ui: TaskUI) -> Iterable[Tool]:
        self._pins.presenters_by_task[task_ui.name] = task_ui.presenter
        return ()

    def create_docks(self) -> Iterable[Dock]:
        return [Dock(_DOCK_NAME, "Conflict", self._create_panel)]

    def open_next_conflict(self) -> None:
        """Open the conflict of the current item or, if it has none or that is open, of the next item that has one."""
        context, workspace = self.context, self.context.workspace
        if self._comparison or not context.project_scores.get_state(workspace.item).conflicts:
            self._close_comparison()
            if not context.item_listing.show_next_match({Facet.FLAG: {str(Flag.CONFLICT)}}):
                workspace.show_message("There is no conflict to settle.")
                return
        self._is_requested = True
        self._on_item_changed()

    def _create_panel(self) -> ConflictPanel:
        self.panel = panel = ConflictPanel()
        panel.region_selected.connect(self._select_region)
        panel.choice_made.connect(self._choose)
        panel.settle_requested.connect(self._settle)
        panel.closed.connect(self._close_comparison)
        return panel

    def _on_item_changed(self) -> None:
        workspace = self.context.workspace
        if workspace.document is not self._document:
            self._close_comparison()
        if self._is_requested and (workspace.document or workspace.load_error):
            self._is_requested = False
            self._request_comparison()

    def _on_edit_committed(self) -> None:
        if self._comparison:
            self._close_comparison()
            self._request_comparison()

    def _request_comparison(self) -> None:
        context, project = self.context, self.context.workspace.project
        document = context.workspace.document
        conflicts = context.project_scores.get_state(context.workspace.item).conflicts
        if project is None or document is None or not conflicts:
            return
        if document.is_combined:
            context.workspace.show_warning("Show the scan alone to settle its conflict.")
            return
        conflict = min(conflicts, key=lambda conflict: conflict.layer != context.predictor.task)
        compare = partial(
            compare_versions, project, document.item, document.sample, document.labels.create_snapshot(), conflict
        )
        context.workspace.background_worker.submit_request(
            _DOCK_NAME, compare, partial(self._show_comparison, document)
        )

    def _show_comparison(self, document: Document, comparison: VersionComparison) -> None:
        context, layer = self.context, comparison.conflict.layer
        if document is not context.workspace.document or self._comparison:
            return
        if layer in self._pins.presenters_by_task:
            context.predictor.set_task(layer)
            captions = f"Ours · {describe_version(comparison.ours)}", f"Theirs · {describe_version(comparison.theirs)}"
            context.predictor.set_other_version(OtherVersion(comparison.their_prediction, captions))
        self._previous_layout = context.display.style.view_layout
        if context.predictor.other_version and not context.display.style.is_comparing:
            context.display.update_style(view_layout="compare_2d")
        self._comparison, self._document, self._choices = comparison, document, [None] * len(comparison.regions)
        shape = comparison.ours[0].shape if comparison.ours else ()
        self._region_pins = [
            (int(indices[0]), cast(Box, compute_box(indices, shape)) if len(shape) == 2 else None)
            for indices in (region.indices for region in comparison.regions)
            if len(indices)
        ]
        self._region_index = 0
        if self.panel is None or not self.panel.isVisible():
            context.toggle_dock(_DOCK_NAME)
        self._update_panel()

    def _close_comparison(self) -> None:
        if self._comparison is None:
            return
        self._comparison = self._document = None
        self._pins.show_pins([])
        self.context.display.scores = {}
        self.context.predictor.set_other_version(None)
        if self.context.display.style.is_comparing:
            self.context.display.update_style(view_layout=self._previous_layout)
        if self.panel and self.panel.isVisible():
            self.context.toggle_dock(_DOCK_NAME)

    def _select_region(self, index: int) -> None:
        assert self._comparison
        self._region_index = index
        if self._comparison.ours and len(indices := self._comparison.regions[index].indices):
            self._pins.zoom_to_elements(indices, self._comparison.ours[0].shape)
        self._update_panel()

    def _choose(self, is_taken: bool, applies_to_all: bool) -> None:
        undecided = [index for index, choice in enumerate(self._choices) if choice is None]
        for index in (undecided or range(len(self._choices))) if applies_to_all else [self._region_index]:
            self._choices[index] = is_taken
        if not applies_to_all and (undecided := [index for index in undecided if index != self._region_index]):
            self._select_region(min(undecided, key=lambda index: index < self._region_index))
        self._update_panel()

    def _settle(self) -> None:
        comparison = self._comparison
        assert comparison
        taken_indices = [index for index, is_taken in enumerate(self._choices) if is_taken]

        def settle(project: Project, _progress_callback: object) -> BatchReport:
            settle_conflict(project, comparison, taken_indices)
            return BatchReport("Settled", "conflict", completed_count=1)

        if (workspace := self.context.workspace).acquire_edit_lock():  # a refusal retains the choices
            workspace.run_project_job("Settling", settle, changes_labels=True, changed_items=[comparison.item])

    def _update_panel(self) -> None:
        assert self.panel and self._comparison
        self.panel.show_comparison(self._comparison, self._choices, self._region_index)
        self.context.display.changed.emit()

    def _on_display_changed(self) -> None:
        if self._comparison is None:
            return
        layer, display = self._comparison.conflict.layer, self.context.display
        is_displayed = (
            self.context.predictor.task == layer and display.style.is_comparing and not display.is_comparing_models
        )
        if layer in self._pins.presenters_by_task and not is_displayed:
            self._close_comparison()
            return
        pins = []
        for index, ((element, box), choice) in enumerate(zip(self._region_pins, self._choices, strict=False)):
            is_current = index == self._region_index
            colour = theme.WARNING if is_current and choice is None else _CHOICE_COLOURS[choice]
            pins.append(Pin(layer, element, f"{index + 1} {CHOICE_TEXTS[choice]}", colour, box if is_current else None))
        self._pins.show_pins(pins)
