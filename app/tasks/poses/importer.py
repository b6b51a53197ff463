"""Import poses from BOP ground truth, BOP results and Scanmend's JSON."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.hints import Hint, Message
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.scan import Scan
from scanmend.app.io.items import Item
from scanmend.app.io.labels.bop import read_object_classes, require_same_frame
from scanmend.app.io.labels.bop_ids import NAME_MAP_FILE, FrameResolver, NameMap
from scanmend.app.io.labels.bop_results import is_results_file, read_results
from scanmend.app.io.labels.entries import Importer, Layers
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.meshes.mesh_files import MODELS_INFO
from scanmend.app.io.path_matching import Reference
from scanmend.app.io.text import read_text
from scanmend.app.project.project import Project
from scanmend.app.project.settings import MAX_CAD_MESH_COUNT
from scanmend.app.tasks.poses.layer import LAYER, Pose, create_pose_layer
from scanmend.app.tasks.poses.mesh_library import MeshLibrary, format_bop_name, open_project_library

POSES_SUFFIX = ".poses.json"
_MAX_POSES_PER_SCAN = 2000


@dataclass(frozen=True)
class _ScanPoses:
    """The poses that the file at `path` gives for one scan."""

    path: Path
    poses: list[Pose]
    fallback_names: Mapping[str, str] = field(default_factory=dict)
    """Mesh names to try if the library lacks a pose's object. Exports without a name map have only `classes.json`."""
    image_id: int | None = None
    """Set if `path` is a BOP ground truth table."""


def create_pose_importer(project: Project, source: LabelSource) -> Importer | None:
    """Create the importer for `source`, or None if it has no poses, or only BOP ground truth without meshes."""
    mesh_directories = (directory / "models" for directory in (source.directory, *source.directory.parents[:2]))
    source_cad = next((directory for directory in mesh_directories if (directory / MODELS_INFO).is_file()), None)
    tables = [path for path in source.files if _is_ground_truth_table(path)]
    cad_paths = {project.get_cad_path(item.path) or source_cad for item in source.items} if tables else set()
    if cad_paths == {None}:
        note = Message("The poses in scene_gt.json were not imported, as there are no meshes.", Hint.SET_CAD_MESHES)
        source.add_note(LAYER, note)
        tables = []
    elif cad_paths and all(path and len(list(path.glob("obj_*.ply"))) > MAX_CAD_MESH_COUNT for path in cad_paths):
        # Nearly every simulated part has its own mesh. The masks of such a dataset can still be imported.
        reason = f"there are more than {MAX_CAD_MESH_COUNT} meshes"
        source.add_note(LAYER, Message(f"The poses in scene_gt.json were not imported, as {reason}."))
        tables = []
    results_files = [path for path in source.files if is_results_file(path)]
    if not tables and not results_files and not any(path.name.lower().endswith(POSES_SUFFIX) for path in source.files):
        return None
    resolver = FrameResolver(source)
    json_files = source.match_files(POSES_SUFFIX)
    estimates = source.match_references(
        reference for path in results_files for reference in _read_estimates(path, resolver)
    )
    ground_truth = source.match_references(
        reference for path in tables for reference in _read_ground_truth(path, resolver)
    )
    libraries: dict[Path, tuple[MeshLibrary, dict[str, str]]] = {}

    def import_layers(item: Item, scan: Scan) -> Layers:
        path = json_files.get(item.path)
        record = _read_json(path) if path else estimates.get(item.path) or ground_truth.get(item.path)
        if record is None:
            return {}
        if record.image_id is not None:
            require_same_frame(record.path, record.image_id, item, scan)
        scan.require_camera("Placing meshes")
        with wrap_read_errors(record.path):
            if len(record.poses) > _MAX_POSES_PER_SCAN:
                raise ValueError(
                    f"{item.name} has {len(record.poses):,} poses, and the limit is {_MAX_POSES_PER_SCAN:,}"
                )
        if source_cad and project.get_cad_path(item.path) is None:
            project.set_cad(source_cad)
        if item.path.parent not in libraries:
            libraries[item.path.parent] = _load_library(project, item.path)
        library, exported_names = libraries[item.path.parent]
        poses = []
        for instance_id, pose in enumerate(record.poses, 1):
            names = (pose.object, exported_names.get(pose.object), record.fallback_names.get(pose.object))
            name = next((name for name in names if name and name in library), pose.object)
            poses.append(replace(pose, id=instance_id, object=name))
        return {LAYER: create_pose_layer(scan, library, poses, LayerMetadata("imported"))}

    return import_layers


def _load_library(project: Project, scan_path: Path) -> tuple[MeshLibrary, dict[str, str]]:
    """Return the library and, if it is part of a BOP export, its mesh name for each original mesh name."""
    library = open_project_library(project, scan_path)
    name_map = NameMap.from_file(library.path / NAME_MAP_FILE, library.path.parent / NAME_MAP_FILE)
    use_counts = Counter(name_map.meshes.values())  # meshes of different workcells may share a name
    return library, {
        name: format_bop_name(object_id) for object_id, name in name_map.meshes.items() if use_counts[name] == 1
    }


def _is_ground_truth_table(path: Path) -> bool:
    name = path.name
    return name.startswith("scene_gt") and name.endswith(".json") and not name[9:].startswith(("info", "coco"))


def _build_rigid_transform(rotation: Any, translation: Any) -> np.ndarray:
    rotation = np.array(rotation, float).reshape(3, 3)
    transform = np.eye(4)
    transform[:3] = np.column_stack([rotation, np.array(translation, float).reshape(3)])
    is_orthonormal = np.isfinite(transform).all() and np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02)
    if not is_orthonormal or np.linalg.det(rotation) < 0:
        raise ValueError(f"a pose is not a rotation and a translation: {transform[:3].round(3).tolist()}")
    return transform


def _get_mesh_name(object_id: int, name_map: NameMap) -> str:
    return name_map.meshes.get(object_id) or format_bop_name(object_id)


def _read_json(path: Path) -> _ScanPoses:
    poses = []
    with wrap_read_errors(path):
        for row in json.loads(read_text(path)):
            matrix = np.array(row["pose"], float).reshape(4, 4)
            transform = _build_rigid_transform(matrix[:3, :3], matrix[:3, 3])
            poses.append(Pose(str(row["object"]), transform, score=float(row.get("score", 1))))
    return _ScanPoses(path, poses)


def _read_ground_truth(path: Path, resolver: FrameResolver) -> Iterable[Reference[_ScanPoses]]:
    name_map, frames = resolver.read_table_map(path), {}
    class_names = {format_bop_name(object_id): name for object_id, name in read_object_classes(path).items()}
    with wrap_read_errors(path):
        for image_id, rows in json.loads(read_text(path)).items():
            poses = [
                Pose(
                    _get_mesh_name(int(row["obj_id"]), name_map),
                    _build_rigid_transform(row["cam_R_m2c"], np.divide(row["cam_t_m2c"], 1000)),
                )
                for row in rows
            ]
            frames[int(image_id)] = _ScanPoses(path, poses, class_names, int(image_id))
    return resolver.resolve_table(path, frames)


def _read_estimates(path: Path, resolver: FrameResolver) -> Iterable[Reference[_ScanPoses]]:
    estimates, name_map = read_results(path), resolver.read_results_map(path)
    scores = _make_scores_positive([estimate.score for estimate in estimates])
    frames: dict[tuple[int, int], _ScanPoses] = defaultdict(lambda: _ScanPoses(path, []))
    with wrap_read_errors(path):
        for estimate, score in zip(estimates, scores, strict=True):
            transform = _build_rigid_transform(estimate.rotation, estimate.translation_mm / 1000)
            pose = Pose(_get_mesh_name(estimate.object_id, name_map), transform, score=score)
            frames[estimate.scene_id, estimate.image_id].poses.append(pose)
    return resolver.resolve_results(path, frames)


def _make_scores_positive(scores: list[float]) -> list[float]:
    """Return positive scores in the same order. If any is negative, all become ranks in (0, 1]."""
    if min(scores, default=0) >= 0:
        return [max(score, sys.float_info.min) for score in scores]
    levels, ranks = np.unique(scores, return_inverse=True)
    return ((ranks + 1) / len(levels)).tolist()
