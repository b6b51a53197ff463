"""Scanmend's Python API. Each name is imported on first use, and none imports Qt."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scanmend.app.core.camera import Camera
    from scanmend.app.core.errors import ScanmendError
    from scanmend.app.core.image_set import ImageSet
    from scanmend.app.core.mesh_cleanup import MeshOptions
    from scanmend.app.core.parts import measure_parts
    from scanmend.app.core.point_cloud import PointCloud
    from scanmend.app.core.scan import Scan
    from scanmend.app.io.image_sets.reader import read_image_set
    from scanmend.app.io.scans.registry import read_scan
    from scanmend.app.models.registry import load_model
    from scanmend.app.project.project import Project
    from scanmend.app.tasks.prediction_options import PredictionOptions
    from scanmend.app.tasks.registry import register_task
    from scanmend.app.tasks.voxels.meshing import build_coloured_mesh
    from scanmend.app.workflows.evaluate import evaluate
    from scanmend.app.workflows.export_labels import Export, export
    from scanmend.app.workflows.import_labels import import_labels
    from scanmend.app.workflows.merge import merge_projects
    from scanmend.app.workflows.segmenter import Segmenter
    from scanmend.app.workflows.training.scan_dataset import ScanDataset

# Each library reads its variable once, when it initialises. Every entry point and every worker imports this package
# first, and child processes inherit the environment.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
# After each call, OpenBLAS's idle threads spin for 2 ** 26 cycles by default, which takes a core from other threads.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")

__all__ = [
    "Camera",
    "Export",
    "ImageSet",
    "MeshOptions",
    "PointCloud",
    "PredictionOptions",
    "Project",
    "Scan",
    "ScanDataset",
    "ScanmendError",
    "Segmenter",
    "build_coloured_mesh",
    "evaluate",
    "export",
    "import_labels",
    "load_model",
    "measure_parts",
    "merge_projects",
    "read_image_set",
    "read_scan",
    "register_task",
]

_MODULES_BY_NAME = {
    "Camera": "core.camera",
    "Export": "workflows.export_labels",
    "ImageSet": "core.image_set",
    "MeshOptions": "core.mesh_cleanup",
    "PointCloud": "core.point_cloud",
    "PredictionOptions": "tasks.prediction_options",
    "Project": "project.project",
    "Scan": "core.scan",
    "ScanDataset": "workflows.training.scan_dataset",
    "Segmenter": "workflows.segmenter",
    "ScanmendError": "core.errors",
    "build_coloured_mesh": "tasks.voxels.meshing",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export_labels",
    "import_labels": "workflows.import_labels",
    "load_model": "models.registry",
    "measure_parts": "core.parts",
    "merge_projects": "workflows.merge",
    "read_image_set": "io.image_sets.reader",
    "read_scan": "io.scans.registry",
    "register_task": "tasks.registry",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version  # This import takes longer than the rest of the module.

        return version("scanmend")
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'scanmend' has no attribute {name!r}")
    return getattr(import_module(f"scanmend.app.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
