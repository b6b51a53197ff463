"""The registry of export formats."""

from dataclasses import replace
from functools import partial

from scanmend.app.core.layer_types import (
    ARTEFACTS,
    FOREGROUND,
)
from scanmend.app.io.image_sets import exports as image_set_exports
from scanmend.app.io.labels import coco, hdf5, masks, points, yolo
from scanmend.app.io.labels.entries import ExportContext, ExportFormat
from scanmend.app.photogrammetry.preprocessing import ensure_cameras
from scanmend.app.project.project import Project
from scanmend.app.tasks.registry import list_tasks


def _write_image_set_as_hdf5(entry: image_set_exports.ImageSetEntry, output: ExportContext) -> None:
    image_set = ensure_cameras(entry.image_set)
    for note in image_set.notes:
        output.add_note_if(True, f"{image_set.name}: {note}")
    image_set_exports.write_hdf5(replace(entry, image_set=image_set), output)


_COMMON_FORMATS = {
    "png": ExportFormat(
        "PNG masks",
        masks.write_masks,
        write_image_set=image_set_exports.write_foregrounds,
        image_set_layer=FOREGROUND.name,
    ),
    "coco": ExportFormat("COCO", coco.write_image, coco.write_annotations, stores_instances=True),
    "yolo": ExportFormat("YOLO", yolo.write_labels, yolo.write_index, stores_instances=True),
    "hdf5": ExportFormat(
        "HDF5", lambda entry, _: entry, hdf5.write_training_set, write_image_set=_write_image_set_as_hdf5
    ),
    "ply": ExportFormat(
        "PLY",
        partial(points.write_cloud, "ply"),
        write_image_set=partial(image_set_exports.write_surface, "ply"),
        write_cloud=partial(points.write_labelled_cloud, "ply"),
    ),
    "pcd": ExportFormat(
        "PCD clouds", partial(points.write_cloud, "pcd"), write_cloud=partial(points.write_labelled_cloud, "pcd")
    ),
    "depth": ExportFormat("Cleaned depth images", points.write_depth, layers=(ARTEFACTS.name,)),
    "binvox": ExportFormat("binvox grids", write_image_set=image_set_exports.write_binvox),
    "npy": ExportFormat("NPY grids", write_image_set=image_set_exports.write_npy),
    "obj": ExportFormat("OBJ meshes", write_image_set=partial(image_set_exports.write_surface, "obj")),
    "stl": ExportFormat("STL meshes", write_image_set=partial(image_set_exports.write_surface, "stl")),
}


def list_formats(project: Project | None = None) -> dict[str, ExportFormat]:
    """Return the export formats by name: the common ones, then those of each task."""
    return _COMMON_FORMATS | {
        name: value for task in list_tasks() for name, value in task.formats.list_export_formats(project).items()
    }
