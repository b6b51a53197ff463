"""A window that displays point clouds or meshes side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFileDialog, QHBoxLayout, QWidget

from scanmend.app.core.colours import Colour
from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.app.io.meshes.triangles import write_mesh
from scanmend.widgets.session.file_output import start_save_job
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.tools.pointer import NavigationController
from scanmend.widgets.views.base import create_captioned_pane
from scanmend.widgets.views.presenter import format_legend
from scanmend.widgets.views.view_3d import View3D

_FACES_PER_BATCH = 40_000
_POINTS_PER_BATCH = 60_000


@dataclass(frozen=True, eq=False)
class GalleryItem:
    """N x 3 `points` with N x 3 uint8 `colours`. With F x 3 `faces` it is a mesh, and `colours` is optional."""

    title: str
    points: np.ndarray
    colours: np.ndarray | None = None
    faces: np.ndarray | None = None
    save_function: Callable[[Path], None] | None = None
    """Writes the mesh to a path. If None, `points` and `faces` are written unchanged."""
    legend: Mapping[str, Colour] = field(default_factory=dict)
    """The meaning of a mesh's `colours`. If there is one, they are not pre-shaded, so the mesh is lit."""

    def create_actor_builders(self) -> list[Callable[[], Any]]:
        """Return the actor builders for `View3D.set_batches`, each for an interleaved subset of the geometry."""
        from scanmend.widgets.views.renderer import create_points_actor

        if self.faces is not None:
            batch_count = len(self.faces) // _FACES_PER_BATCH + 1
            return [partial(self._create_mesh_actor, self.faces[offset::batch_count]) for offset in range(batch_count)]
        assert self.colours is not None
        batch_count = len(self.points) // _POINTS_PER_BATCH + 1
        return [
            partial(create_points_actor, self.points[offset::batch_count], self.colours[offset::batch_count])
            for offset in range(batch_count)
        ]

    def _create_mesh_actor(self, faces: np.ndarray) -> Any:
        from scanmend.widgets.views.renderer import create_mesh_actor

        actor = create_mesh_actor(self.points, faces, self.colours)
        if self.legend:
            actor.GetProperty().LightingOn()
        return actor


class Gallery(QDialog):
    """Displays `gallery_items` in 3D views that share a viewpoint. `axes` is the initial 3 x 3 camera rotation."""

    def __init__(
        self, parent: QWidget, workspace: Workspace, title: str, gallery_items: list[GalleryItem], axes: np.ndarray
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(min(520 * len(gallery_items) + 200, parent.width()), 600)
        self._workspace = workspace
        self.gallery_items = gallery_items
        self.views = [View3D() for _ in gallery_items]
        layout, navigator = QHBoxLayout(self), NavigationController(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        for view, item in zip(self.views, gallery_items, strict=True):
            pane = create_captioned_pane(view, item.title)[0]
            if item.legend:
                legend_label = theme.create_label(format_legend(item.legend), "caption", wrap=True)
                legend_label.setTextFormat(Qt.TextFormat.RichText)
                pane.layout().addWidget(legend_label)  # type: ignore[union-attr]
            if item.faces is not None:
                pane.layout().addWidget(theme.create_button("Save mesh…", partial(self._prompt_for_mesh_path, item)))  # type: ignore[union-attr]
            layout.addWidget(pane, 1)
            navigator.attach_view(view)
            view.orbit = OrbitCamera.from_points(gallery_items[-1].points, axes)
            view.set_batches(item.create_actor_builders())
            for other_view in self.views:
                if other_view is not view:
                    view.viewpoint_changed.connect(other_view.set_viewpoint)
            self.finished.connect(view.release_renderer)

    def save_mesh(self, item: GalleryItem, path: Path) -> None:
        """Write the mesh of `item` to `path`, in a background job."""
        assert item.faces is not None
        save_function = item.save_function or partial(write_mesh, vertices=item.points, faces=item.faces)
        start_save_job(self._workspace, "Saving the mesh", path, partial(save_function, path))

    def _prompt_for_mesh_path(self, item: GalleryItem) -> None:
        file_filter = "Meshes (*.ply *.obj *.stl *.glb)"
        if file_name := QFileDialog.getSaveFileName(self, "Save mesh", "mesh.ply", file_filter)[0]:
            self.save_mesh(item, Path(file_name))
