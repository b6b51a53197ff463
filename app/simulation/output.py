"""Save simulated scans as a project with approved labels."""

import hashlib
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from scanmend.app.core.dependencies import CALIBRATION_KEY, list_input_keys
from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.fingerprint import compute_fingerprint
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import ARTEFACTS, PARTS, POSES
from scanmend.app.core.parts import is_part, measure_parts
from scanmend.app.io.cameras.calibration_fields import Calibration
from scanmend.app.io.images import write_png
from scanmend.app.io.labels.simulated_parts import get_solid_path
from scanmend.app.io.meshes.triangles import GLTF_SUFFIXES, encode_mesh, list_geometry_files, reject_oversized_gltf
from scanmend.app.io.scans.grids import encode_npy
from scanmend.app.project.file_cache import FileCache
from scanmend.app.project.inputs import fingerprint_calibration, fingerprint_meshes
from scanmend.app.project.label_store import LabelStore
from scanmend.app.project.record_writer import add_labels
from scanmend.app.project.settings import MAX_CAD_MESH_COUNT, Settings, write_settings
from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.simulation.part_library import load_part
from scanmend.app.simulation.scanner import SimulatedScan
from scanmend.app.utils.atomic_write import write_bytes, write_json
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import Executor, parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress

_MAX_GLTF_PART_METRES = 5
_MAX_STORED_FACE_COUNT = 20_000
"""Every built-in shape has fewer. A rescaled copy of a large CAD mesh for each part would outweigh the scan."""


def format_scan_name(index: int) -> str:
    """Return the file stem of the simulated scan at `index`."""
    return f"scan-{index:04d}"


def simulate_project(
    config: SimulationConfig,
    directory: Path,
    progress_callback: ProgressCallback = ignore_progress,
    executor: Executor = parallel_map,
) -> BatchReport:
    """Simulate `config.count` scans into `directory`, which must not contain simulated scans yet."""
    if any(directory.glob("scan-[0-9]*")):
        raise ScanmendError(f"{directory} already contains simulated scans. Choose another output directory.")
    for path in () if config.workcell or config.generic else config.meshes:
        if path.suffix.lower() in GLTF_SUFFIXES:
            reject_oversized_gltf(path, load_part(path).vertices, _MAX_GLTF_PART_METRES)
    with_poses = bool(config.meshes) and not config.generic and _copy_cad_meshes(config.meshes, directory)

    def save_scan(index: int) -> None:
        save_simulated_scan(directory, format_scan_name(index), config.simulate_scan(index), with_poses=with_poses)

    results = executor(save_scan, range(config.count))
    return BatchReport("Simulated").count_results(progress_callback(results, config.count))


def _copy_cad_meshes(mesh_paths: Sequence[Path], directory: Path) -> bool:
    """Copy `mesh_paths` into the project at `directory` as its CAD meshes, and return whether they were copied.

    Nothing is copied if file stems repeat, if there are too many meshes, or if the project already has settings.
    """
    store_directory = LabelStore.from_directory(directory).path
    if (
        len({mesh_path.stem for mesh_path in mesh_paths}) < len(mesh_paths)
        or len(mesh_paths) > MAX_CAD_MESH_COUNT
        or LabelStore.from_directory(directory).has_settings
    ):
        return False
    LabelStore.from_directory(directory).check_output_directory(store_directory / "cad")
    sidecar_paths = [
        info_path for mesh_path in mesh_paths[:1] if (info_path := mesh_path.with_name("models_info.json")).exists()
    ]
    for path in (*chain.from_iterable(map(list_geometry_files, mesh_paths)), *sidecar_paths):
        with wrap_read_errors(path):
            write_bytes(store_directory / "cad" / path.name, path.read_bytes())
    write_settings(store_directory, Settings(cad=f"{store_directory.name}/cad"))
    return True


def save_simulated_scan(directory: Path, stem: str, simulated: SimulatedScan, *, with_poses: bool = False) -> None:
    """Write the scan, its sidecar files, its ground truth and its labels into `directory`, named after `stem`.

    `with_poses` adds a pose layer, which requires the parts to be copies of the project's CAD meshes.
    """
    scan, scene = simulated.scan, simulated.scene
    assert scan.picture is not None
    write_json(directory / f"{stem}.camera.json", Calibration(scan.camera, scan.shape, 1).to_json(), sync=False)
    if scan.pose is not None:
        pose = "".join(" ".join(map(repr, row)) + "\n" for row in scan.pose.tolist())
        write_bytes(directory / f"{stem}.pose.txt", pose.encode(), sync=False)
    write_png(directory / f"{stem}.intensity.png", scan.picture)

    parts = measure_parts(scan, simulated.parts, {index + 1: part.name for index, part in enumerate(scene.parts)})
    to_camera = np.linalg.inv(scene.pose)
    part_records = []
    for part in parts:
        scene_mesh = scene.parts[part.id - 1]
        mesh_hash = hashlib.sha256(scene_mesh.vertices.tobytes() + scene_mesh.faces.tobytes()).hexdigest()[:16]
        part_records.append({**part.to_json(), "pose": (to_camera @ scene_mesh.pose).tolist(), "solid": mesh_hash})
        solid_path = get_solid_path(directory, mesh_hash)
        if not with_poses and len(scene_mesh.faces) <= _MAX_STORED_FACE_COUNT and not solid_path.exists():
            write_bytes(solid_path, encode_mesh("glb", scene_mesh.vertices, scene_mesh.faces), sync=False)
    write_json(directory / "truth" / f"{stem}.parts.json", part_records, sync=False)
    values = {ARTEFACTS.name: simulated.artefacts, PARTS.name: simulated.parts}
    for name, image in {**values, "kinds": simulated.kinds}.items():
        write_png(directory / "truth" / f"{stem}.{name}.png", image)

    source = directory / f"{stem}.npy"
    write_bytes(source, encode_npy(scan.depth), sync=False)
    metadata = {
        ARTEFACTS.name: LayerMetadata("synthetic", "approved"),
        PARTS.name: LayerMetadata("synthetic", "approved", classes={part.id: part.name for part in parts}),
    }
    if with_poses:
        values[POSES.name] = simulated.parts * is_part(simulated.parts)
        pose_attributes = {
            index: {"pose": (to_camera @ part.pose).tolist()} for index, part in enumerate(scene.parts, 1)
        }
        class_names = {index: part.name for index, part in enumerate(scene.parts, 1)}
        metadata[POSES.name] = LayerMetadata("synthetic", "approved", classes=class_names, attributes=pose_attributes)
    store, labels = (
        LabelStore.from_directory(directory),
        Labels(scan.shape, compute_fingerprint([source]), values, metadata),
    )
    if with_poses:
        keys = list_input_keys(POSES.name, metadata[POSES.name].classes.values())
        mesh_fingerprints = fingerprint_meshes(store.path / "cad", FileCache(store.path / "cache.json"), keys)
        labels.fingerprints = {CALIBRATION_KEY: fingerprint_calibration(scan), **mesh_fingerprints}
    add_labels(store, source.name, labels)
