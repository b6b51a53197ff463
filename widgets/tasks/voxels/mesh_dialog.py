"""The Coloured mesh dialog."""

from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox

from scanmend.app.core.layer_types import VOXELS
from scanmend.app.io.meshes.triangles import write_mesh
from scanmend.app.models.registry import load_model
from scanmend.app.tasks.voxels.meshing import ColouredMesh, build_coloured_mesh
from scanmend.app.utils.progress import ProgressCallback
from scanmend.widgets.dialogs.gallery import Gallery, GalleryItem
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog
from scanmend.widgets.style.mesh_options_fields import MeshOptionsFields

_FRONT_VIEW_AXES = np.array([[1, 0, 0], [0, -0.94, -0.34], [0, 0.34, -0.94]])
"""The camera's axes as columns, in the object's frame, for a front view at 20° elevation."""


class MeshDialog(FormDialog):
    """Builds a coloured mesh of the current image set, and opens it in a `Gallery`."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(context.window, "Coloured mesh", "Build", self._build_mesh)
        self._context = context
        self.length_field = QDoubleSpinBox(maximum=100_000, decimals=1, suffix=" mm")
        self.length_field.setSpecialValueText("Unknown")
        self.upright_check_box = theme.create_check_box("Place upright at the origin", True)
        self.largest_component_check_box = QCheckBox("Keep only the largest connected component")
        self.form.addRow("Longest side", self.length_field)
        self.mesh_fields = MeshOptionsFields(self.form)
        self.form.addRow("", self.upright_check_box)
        self.form.addRow("", self.largest_component_check_box)

    def _build_mesh(self) -> None:
        context, workspace = self._context, self._context.workspace
        image_set, project, model_name = (
            workspace.image_set,
            workspace.project,
            context.predictor.model_names[VOXELS.name],
        )
        length_mm, upright, largest = (
            self.length_field.value(),
            self.upright_check_box.isChecked(),
            self.largest_component_check_box.isChecked(),
        )
        mesh_options = self.mesh_fields.get_options()
        assert image_set and workspace.document
        labels = workspace.document.labels.create_snapshot()

        def compute_mesh(progress_callback: ProgressCallback) -> ColouredMesh:
            return build_coloured_mesh(
                image_set,
                load_model(model_name, VOXELS.name, project),
                labels,
                keep_largest=largest,
                mesh_options=mesh_options,
                allow_download=False,
                progress_callback=progress_callback,
            )

        def show_mesh(mesh: ColouredMesh) -> None:
            def save_mesh(path: Path) -> None:
                size = length_mm / 1000 if path.suffix.lower() == ".glb" else length_mm  # glTF is in metres
                transformed = mesh.prepare_export(path, size=size, upright=upright)
                write_mesh(path, transformed.vertices, transformed.faces, transformed.colours)

            gallery_items = [
                GalleryItem(
                    f"Coloured · {len(mesh.faces):,} triangles", mesh.vertices, mesh.colours, mesh.faces, save_mesh
                ),
                GalleryItem("Shape", mesh.vertices, None, mesh.faces, save_mesh),
            ]
            (workspace.show_warning if mesh.camera_warnings else workspace.show_message)(" · ".join(mesh.notes))
            title = f"{image_set.name} · cameras not verified" if mesh.camera_warnings else image_set.name
            Gallery(context.window, workspace, title, gallery_items, mesh.axes @ _FRONT_VIEW_AXES).show()

        workspace.jobs.start_job("Building the mesh", compute_mesh, show_mesh)
