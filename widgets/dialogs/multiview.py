"""Dialogs that label a scene's scans from each other, or show them together as points or meshes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtWidgets import QSpinBox, QWidget

from scanmend.app.core.counts import format_count
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.hints import join_messages
from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.multiview.loading import load_views
from scanmend.app.multiview.mesh_difference import colour_differences, list_difference_colours
from scanmend.app.multiview.meshing import DEFAULT_DETAIL, MAX_DETAIL, MIN_DETAIL, reconstruct_mesh
from scanmend.app.multiview.views import get_pose
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.progress import ProgressCallback
from scanmend.widgets.dialogs.gallery import Gallery, GalleryItem
from scanmend.widgets.session.merged_document import MergedDocument, load_merged_document
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog

type _GalleryBuilder = Callable[[Project, dict[Item, Scan], ProgressCallback], list[GalleryItem]]

_MAX_REPORTED_ERRORS = 4
_TRIM_LEVELS = {"None: close all holes": 0, "Light": 0.5, "Normal": 1, "Strong": 2}
_FILTER_TITLES = {"none": "Unfiltered", "labels": "Filtered by labels", "model": "Filtered by the model"}


class SceneDialog(FormDialog):
    """A form for an operation on `items`, the scans in the current scan's directory."""

    def __init__(
        self, parent: QWidget, workspace: Workspace, title: str, button_text: str, on_accepted: Callable[[], object]
    ) -> None:
        super().__init__(parent, title, button_text, on_accepted)
        assert workspace.project is not None and workspace.item and workspace.scan
        self._workspace, self._parent = workspace, parent
        directory = workspace.item.path.parent
        self.items = [item for item in workspace.project if item.path.parent == directory]
        self.has_poses = workspace.scan.pose is not None
        refine_text = (
            "Refine the poses by ICP" if self.has_poses else "Align them by ICP; each must overlap the previous"
        )
        self.refine_check_box = theme.create_check_box(refine_text, not self.has_poses)
        pose_text = "with poses" if self.has_poses else "with no poses"
        self.form.addRow(
            theme.create_label(f"{format_count(len(self.items), 'scan')} in {directory.name}, {pose_text}.")
        )
        self.form.addRow(self.refine_check_box)

    def _open_gallery(self, job_title: str, items: list[Item], build_gallery: _GalleryBuilder) -> None:
        """Load `items` in a background job, and show the result of `build_gallery`."""
        # The callbacks outlive this dialog, which is deleted when it closes.
        workspace, parent, title = self._workspace, self._parent, self.windowTitle()
        project, report, refine = workspace.project, BatchReport("Read"), self.refine_check_box.isChecked()
        assert project is not None

        def load_gallery(progress_callback: ProgressCallback) -> tuple[list[GalleryItem], np.ndarray]:
            workspace.flush_writes()
            views = load_views(project, items, report, refine=refine, progress_callback=progress_callback)
            if not views:
                raise ScanmendError(report.errors[0] if report.errors else "These scans have no points.")
            return build_gallery(project, views, progress_callback), get_pose(next(iter(views.values())))[:3, :3]

        def on_loaded(result: tuple[list[GalleryItem], np.ndarray]) -> None:
            if report.errors:
                workspace.show_warning(join_messages(report.errors[:_MAX_REPORTED_ERRORS], "\n"))
            Gallery(parent, workspace, title, *result).show()

        workspace.jobs.start_job(job_title, load_gallery, on_loaded)


class LabelDialog(SceneDialog):
    """Labels the layer of `task` from the other views."""

    def __init__(self, parent: QWidget, workspace: Workspace, task: str) -> None:
        super().__init__(parent, workspace, f"Label {task} from other views", "Label", self._start_labelling)
        self._task = task
        self.approve_check_box = theme.create_check_box("Approve the labels")
        self.form.addRow(self.approve_check_box)

    def _start_labelling(self) -> None:
        items, task = self.items, self._task
        refine, approve = self.refine_check_box.isChecked(), self.approve_check_box.isChecked()

        def label_items(project: Project, progress_callback: ProgressCallback) -> BatchReport:
            from scanmend.app.workflows.generate_labels import label_project

            return label_project(
                project, None, items, task=task, refine=refine, approve=approve, progress_callback=progress_callback
            )

        self._workspace.run_project_job("Labelling from other views", label_items, changes_labels=True)


class MergedViewsDialog(SceneDialog):
    """Shows all views as one point cloud in the main window."""

    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent, workspace, "All views", "Show", self._show_views)
        self.colour_check_box = theme.create_check_box("Colour by view, to check the poses")
        self.form.addRow(self.colour_check_box)

    def _show_views(self) -> None:
        workspace, report = self._workspace, BatchReport("Merged", "view")
        assert workspace.project is not None and workspace.item
        load = partial(
            load_merged_document,
            workspace.project,
            workspace.item,
            self.items,
            workspace.writer,
            report,
            display_mode=workspace.display_mode,
            has_poses=self.has_poses,
            refine=self.refine_check_box.isChecked(),
            is_coloured_by_view=self.colour_check_box.isChecked(),
        )

        def on_shown(document: MergedDocument) -> None:
            views = document.views
            document.labels.lock_view = lambda view_index: workspace.lock_document(views[view_index])
            workspace.show_report(report)

        workspace.show_combined_document("Reading all views", load, on_shown)


class MeshDialog(SceneDialog):
    """Shows Poisson meshes: unfiltered, filtered by the labels, and filtered by the model `model_name`."""

    def __init__(self, parent: QWidget, workspace: Workspace, model_name: str) -> None:
        super().__init__(parent, workspace, "Meshes", "Build", self._show_meshes)
        assert workspace.item
        self._current_item, self._model_name = workspace.item, model_name
        self.single_scan_check_box = theme.create_check_box("Only the current scan", not self.has_poses)
        self.form.addRow(self.single_scan_check_box)
        self.detail_field = QSpinBox(minimum=MIN_DETAIL, maximum=MAX_DETAIL, value=DEFAULT_DETAIL)
        self.detail_field.setToolTip("The octree depth. Each level halves the triangle size, and is 4 times slower.")
        self.form.addRow("Detail", self.detail_field)
        self.trim_combo = theme.create_combo_box(_TRIM_LEVELS)
        self.trim_combo.setCurrentText("Normal")
        self.trim_combo.setToolTip("How much of the surface is removed where points are sparse.")
        self.form.addRow("Trimming", self.trim_combo)

    def _show_meshes(self) -> None:
        items = [self._current_item] if self.single_scan_check_box.isChecked() else self.items
        detail, trim = self.detail_field.value(), _TRIM_LEVELS[self.trim_combo.currentText()]
        self._open_gallery("Building meshes", items, partial(_build_meshes, self._model_name, detail, trim))


def _build_meshes(
    model_name: str,
    detail: int,
    trim: float,
    project: Project,
    views: dict[Item, Scan],
    progress_callback: ProgressCallback,
) -> list[GalleryItem]:
    from scanmend.app.workflows.clean_scans import filter_views

    has_labels = len(views) > 1 or ARTEFACTS.name in project.read_metadata(next(iter(views)))
    filter_names = [name for name in _FILTER_TITLES if name != "labels" or has_labels]
    meshes = {
        name: reconstruct_mesh(filter_views(project, views, name, model_name), detail, trim)
        for name in progress_callback(filter_names, len(filter_names))
    }
    colours, legend = colour_differences(meshes), list_difference_colours(meshes)
    return [
        replace(create_mesh_item(_FILTER_TITLES[name], *mesh), colours=colours[name], legend=legend)
        for name, mesh in meshes.items()
    ]


def create_mesh_item(title: str, vertices: np.ndarray, faces: np.ndarray) -> GalleryItem:
    """Create a gallery item whose caption is `title` and the triangle count."""
    return GalleryItem(f"{title} · {len(faces):,} triangles", vertices, faces=faces)
