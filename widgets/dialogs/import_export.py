"""The Export, Import labels and Unpack dialogs."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from scanmend.app.io.items import Item
from scanmend.app.tasks.registry import list_task_names
from scanmend.app.workflows.export_formats import list_formats
from scanmend.app.workflows.export_labels import Export, export
from scanmend.app.workflows.export_merged import export_merged
from scanmend.app.workflows.import_labels import import_labels
from scanmend.widgets.session import preferences
from scanmend.widgets.session.snapshot_combo import SnapshotCombo
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog, parse_path_field
from scanmend.widgets.style.mesh_options_fields import MeshOptionsFields

_EXPORT_OPTIONS = {
    "preview": ("Coloured previews too", ("png",)),
    "boxes": ("Boxes instead of polygons", ("yolo",)),
    "clean": ("Exclude artefacts", ("ply", "pcd")),
    "omit_invalid": ("Leave out missing points, such as (0, 0, 0)", ("ply", "pcd")),
    "merged": ("One cloud of each scene's posed views", ("ply",)),
    "smooth": ("Voxels as a smooth surface", ("ply", "obj", "stl")),
}

_SELECTION_SCOPE = 4
"""The index of the scope that exists only if the dialog is opened for selected items."""


class ExportDialog(FormDialog):
    """Exports labels in a background job, and stores the choices for the next export."""

    def __init__(self, parent: QWidget, workspace: Workspace, selected_items: Sequence[Item] = ()) -> None:
        super().__init__(parent, "Export", "Export", self._start_export)
        assert workspace.project is not None
        self._workspace = workspace
        self.scope_combo = theme.create_combo_box(
            ("All that have labels", "Approved only", "Those in the list", "This one")
        )
        self.snapshot_combo = SnapshotCombo(workspace)
        self.layer_combo = theme.create_combo_box(("All", *(layer.capitalize() for layer in list_task_names())))
        scans, image_sets = workspace.project.items, workspace.project.image_sets
        self._formats = [
            name
            for name, export_format in list_formats().items()
            if (scans and export_format.write_scan) or (image_sets and export_format.write_image_set)
        ]
        self.format_combo = theme.create_combo_box(list_formats()[name].title for name in self._formats)
        if workspace.image_set:
            self.format_combo.setCurrentIndex(self._formats.index("binvox"))
        self.validation_field = QSpinBox(suffix=" %", maximum=90, singleStep=5)
        self.validation_field.setSpecialValueText("No split")
        self.option_check_boxes = {name: QCheckBox(text) for name, (text, _) in _EXPORT_OPTIONS.items()}
        for text, field in (
            ("Export", self.scope_combo),
            ("Version", self.snapshot_combo),
            ("Layers", self.layer_combo),
            ("Format", self.format_combo),
            ("Validation set", self.validation_field),
        ):
            self.form.addRow(text, field)
        for check_box in self.option_check_boxes.values():
            self.form.addRow("", check_box)
        self._has_image_sets = bool(image_sets)
        self.mesh_fields = MeshOptionsFields(self.form)
        project_directory = workspace.project.directory
        self.output_directory_field = self.add_path_field(
            "To", project_directory.parent / f"{project_directory.name}-export"
        )
        self.require_field(self.output_directory_field)
        self.form.addRow(
            theme.create_label("Only labels are exported. Approve or edit a prediction to make it one.", "quiet")
        )
        self.format_combo.currentIndexChanged.connect(self._update_option_states)
        self.option_check_boxes["merged"].toggled.connect(self._update_option_states)
        self._restore_choices(preferences.load_preference("export"), str(project_directory))
        self._update_option_states()
        self._selected_items = selected_items
        if selected_items:
            self.scope_combo.addItem(f"The {len(selected_items):,} selected")
            self.scope_combo.setCurrentIndex(_SELECTION_SCOPE)

    def _restore_choices(self, stored: dict[str, Any], project: str) -> None:
        """Restore the `stored` format and options, plus the scope and directory if they were stored for `project`."""
        if stored.get("format") in self._formats:
            self.format_combo.setCurrentIndex(self._formats.index(stored["format"]))
        for name, check_box in self.option_check_boxes.items():
            check_box.setChecked(name in stored.get("switches", ()))
        if stored.get("project") == project:
            self.scope_combo.setCurrentIndex(stored["scope"])
            self.layer_combo.setCurrentIndex(stored["layer"])
            self.validation_field.setValue(stored["validation"])
            self.output_directory_field.setText(stored["folder"])

    def _update_option_states(self) -> None:
        for name, (_, supported_formats) in _EXPORT_OPTIONS.items():
            self.option_check_boxes[name].setEnabled(
                self._formats[self.format_combo.currentIndex()] in supported_formats
            )
        self.mesh_fields.set_visible(self._has_image_sets and self.option_check_boxes["smooth"].isEnabled())
        merged_check_box = self.option_check_boxes["merged"]
        self.validation_field.setEnabled(not (merged_check_box.isEnabled() and merged_check_box.isChecked()))

    def _start_export(self) -> None:
        workspace, scope, layer = self._workspace, self.scope_combo.currentIndex(), self.layer_combo.currentIndex()
        options = {
            name: check_box.isEnabled() and check_box.isChecked() for name, check_box in self.option_check_boxes.items()
        }
        layers = list_task_names()[layer - 1 : layer] if layer else None
        export_format = self._formats[self.format_combo.currentIndex()]
        job = Export(
            export_format,
            parse_path_field(self.output_directory_field),
            layers,
            scope == 1,
            self.validation_field.value() / 100 if self.validation_field.isEnabled() else 0,
            mesh_options=self.mesh_fields.get_options(),
            **{name: is_checked for name, is_checked in options.items() if name != "merged"},
        )
        assert workspace.project is not None
        format_choices = {
            "format": export_format,
            "switches": [name for name, is_checked in options.items() if is_checked],
            "scope": 0 if scope == _SELECTION_SCOPE else scope,
            "layer": layer,
        }
        project_choices = {
            "project": str(workspace.project.directory),
            "folder": self.output_directory_field.text(),
            "validation": self.validation_field.value(),
        }
        preferences.save_preference("export", format_choices | project_choices)
        items = (
            None,
            None,
            [*workspace.ordered_items],
            [workspace.item] if workspace.item else [],
            self._selected_items,
        )[scope]
        snapshot_name = self.snapshot_combo.snapshot_name
        run_workflow = export_merged if options["merged"] else export
        workspace.run_project_job(
            "Exporting",
            lambda project, progress_callback: run_workflow(
                project.at_snapshot(snapshot_name), job, items, progress_callback
            ),
        )


class ImportDialog(FormDialog):
    """Imports labels from a file or directory, in a background job."""

    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent, "Import labels", "Import", self._start_import)
        self._workspace = workspace
        self.source_field = self.add_path_field(
            "From", placeholder="Masks, COCO, YOLO, labelme, BOP, clouds, voxels or meshes", allow_files=True
        )
        self.require_field(self.source_field)
        self.layer_combo = theme.create_combo_box(
            ("Detect from the files", *(layer.capitalize() for layer in list_task_names()))
        )
        self.approve_check_box, self.overwrite_check_box = (
            QCheckBox("Approve them"),
            QCheckBox("Replace drawn and approved labels too"),
        )
        for text, field in (("Layer", self.layer_combo), ("", self.approve_check_box), ("", self.overwrite_check_box)):
            self.form.addRow(text, field)

    def _start_import(self) -> None:
        source, layer = parse_path_field(self.source_field), (None, *list_task_names())[self.layer_combo.currentIndex()]
        options = {"approve": self.approve_check_box.isChecked(), "overwrite": self.overwrite_check_box.isChecked()}
        self._workspace.run_project_job(
            "Importing",
            lambda project, progress_callback: import_labels(
                project, source, layer=layer, progress_callback=progress_callback, **options
            ),
            changes_labels=True,
        )


class UnpackDialog(FormDialog):
    """Unpacks a recording into a directory of scans, and passes that directory to `open_path`."""

    def __init__(self, parent: QWidget, workspace: Workspace, open_path: Callable[[Path], object]) -> None:
        super().__init__(parent, "Unpack a recording", "Unpack and open", self._start_unpacking)
        self._workspace = workspace
        self._open_path = open_path
        self.source_field = self.add_path_field(
            "From", placeholder="A ROS bag, an MCAP file, or an E57 or PTX file", allow_files=True
        )
        self.require_field(self.source_field)
        self.output_directory_field = self.add_path_field(
            "To", placeholder="Default: a folder next to the source, with its name"
        )
        self.frame_interval_field = QSpinBox(minimum=1, maximum=100_000, prefix="one frame in ")
        self.form.addRow("Keep", self.frame_interval_field)

    def _start_unpacking(self) -> None:
        from scanmend.app.workflows.unpack import unpack_recording

        source = parse_path_field(self.source_field)
        output_directory = (
            parse_path_field(self.output_directory_field)
            if self.output_directory_field.text().strip()
            else source.with_suffix("")
        )
        open_path = self._open_path
        self._workspace.jobs.start_job(
            "Unpacking",
            partial(unpack_recording, source, output_directory, self.frame_interval_field.value()),
            lambda _: open_path(output_directory),
        )
