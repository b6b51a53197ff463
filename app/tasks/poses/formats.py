"""Export poses as Scanmend's JSON, deviation maps, BOP datasets and BOP results. BOP lengths are millimetres."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import PARTS
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.app.io.items import Item
from scanmend.app.io.labels import bop
from scanmend.app.io.labels.bop_ids import (
    NAME_MAP_FILE,
    NAME_MAP_SUFFIX,
    FrameId,
    FrameNumbering,
    NameMap,
    assign_ids,
    parse_frame_id,
)
from scanmend.app.io.labels.bop_results import Estimate, encode_results, format_results_stem
from scanmend.app.io.labels.entries import ExportContext, ExportEntry, ExportFormat
from scanmend.app.io.scans.grids import encode_npy
from scanmend.app.project.project import Project
from scanmend.app.project.robot_frame import compute_scan_to_robot
from scanmend.app.tasks.poses import bop_dataset
from scanmend.app.tasks.poses.deviation import measure_parts, merge_distances
from scanmend.app.tasks.poses.importer import POSES_SUFFIX
from scanmend.app.tasks.poses.layer import (
    LAYER,
    Pose,
    compute_amodal_box,
    get_poses,
    sort_by_picking_order,
)
from scanmend.app.tasks.poses.mesh_library import (
    CadMesh,
    MeshLibrary,
    format_bop_name,
    open_project_library,
)
from scanmend.app.tasks.poses.robot_table import encode_robot_table
from scanmend.app.utils.atomic_write import encode_json
from scanmend.app.utils.parallel import try_read

_METHOD_NAME = "scanmend"


def encode_poses(metadata: LayerMetadata, library: MeshLibrary, scan_to_robot: np.ndarray | None = None) -> bytes:
    """Return the `.poses.json` content for the layer's `metadata`, with each pose's 3D box and picking rank.

    With the 4 x 4 `scan_to_robot`, in metres, each pose is also given in the robot's frame.
    """
    poses = get_poses(metadata)
    parts = [pose for pose in poses if not library.get_mesh(pose.object).is_container]
    pick_ranks = {pose.id: rank for rank, pose in enumerate(sort_by_picking_order(parts, library), 1)}
    rows = []
    for pose in poses:
        box = compute_amodal_box(pose, library)
        box_arrays = {"centre": box.centre, "size": box.size, "axes": box.axes}
        box_json = {key: array.round(6).tolist() for key, array in box_arrays.items()}
        name = library[pose.object].display_name
        rows.append(pose.to_json() | {"name": name, "box3d": box_json, "pick_order": pick_ranks.get(pose.id)})
        if scan_to_robot is not None:
            rows[-1]["robot_pose"] = (scan_to_robot @ pose.pose).tolist()
    return encode_json(rows)


def find_scan_to_robot(
    camera_to_robot: Sequence[Sequence[float]] | None, scan: ScanOrCloud, output: ExportContext
) -> np.ndarray | None:
    """Return the `scan_to_robot` of `encode_poses` for `scan`, or None. A cloud's poses are in its file's frame."""
    if camera_to_robot is None:
        return None
    try:
        return (
            np.array(camera_to_robot) if isinstance(scan, PointCloud) else compute_scan_to_robot(camera_to_robot, scan)
        )
    except ScanmendError as error:
        output.add_note_if(True, str(error))
        return None


class PoseExporter:
    """The formats of the poses layer. Without `project` they can only be listed. Meshes are read on first use."""

    def __init__(self, project: Project | None) -> None:
        self._project = project
        self._libraries: dict[Path, MeshLibrary] = {}
        """By scan directory."""

    def list_formats(self) -> dict[str, ExportFormat]:
        """Return the export formats by name."""
        return {
            "poses": ExportFormat("Poses as JSON", self._write_json, layers=(LAYER,)),
            "robot": ExportFormat("Poses in the robot's frame, as CSV", self._write_robot_csv, layers=(LAYER,)),
            "deviation": ExportFormat("Deviation from CAD, as NPY", self._write_deviation, layers=(LAYER,)),
            "bop": ExportFormat("BOP dataset", self._write_frame, self._write_dataset, layers=(LAYER, PARTS.name)),
            "bop-results": ExportFormat(
                "BOP results, as CSV", self._list_estimates, self._write_results, layers=(LAYER,)
            ),
        }

    def _get_library(self, item: Item) -> MeshLibrary:
        assert self._project is not None
        if item.path.parent not in self._libraries:
            self._libraries[item.path.parent] = open_project_library(self._project, item.path)
        return self._libraries[item.path.parent]

    @cached_property
    def _numbering(self) -> FrameNumbering:
        assert self._project is not None
        return FrameNumbering(self._project.items)

    @cached_property
    def _meshes(self) -> dict[Path, CadMesh]:
        """The meshes of all of the project's workcells, by path, sorted by name."""
        assert self._project is not None
        items = {item.path.parent: item for item in self._project.items}.values()
        libraries = (try_read(self._get_library, item) for item in items)
        meshes = {mesh.path: mesh for library in libraries if library for mesh in library.values()}
        return dict(sorted(meshes.items(), key=lambda pair: (pair[1].name, pair[0])))

    @cached_property
    def _object_ids(self) -> dict[Path, int]:
        """A mesh named `obj_N` keeps N. Unused meshes have ids too, so that no id depends on what is exported."""
        matches = {path: re.fullmatch(r"obj_(\d+)", mesh.name) for path, mesh in self._meshes.items()}
        return assign_ids({path: int(match[1]) if match else None for path, match in matches.items()}, first_id=1)

    def _get_mesh(self, entry: ExportEntry, pose: Pose) -> CadMesh:
        return self._get_library(entry.item).get_mesh(pose.object)

    def _get_camera_to_robot(self, item: Item) -> Sequence[Sequence[float]] | None:
        assert self._project is not None
        return self._project.get_workcell(item.path).camera_to_robot

    def _write_json(self, entry: ExportEntry, output: ExportContext) -> None:
        scan_to_robot = find_scan_to_robot(self._get_camera_to_robot(entry.item), entry.scan, output)
        content = encode_poses(entry.layers[LAYER][1], self._get_library(entry.item), scan_to_robot)
        output.write_file(entry.stem + POSES_SUFFIX, content)

    def _write_robot_csv(self, entry: ExportEntry, output: ExportContext) -> None:
        scan_to_robot = compute_scan_to_robot(self._get_camera_to_robot(entry.item), entry.scan)
        poses, library = get_poses(entry.layers[LAYER][1]), self._get_library(entry.item)
        output.write_file(f"{entry.stem}.robot.csv", encode_robot_table(poses, library, scan_to_robot))

    def _write_deviation(self, entry: ExportEntry, output: ExportContext) -> None:
        parts = measure_parts(entry.scan, self._get_library(entry.item), *entry.layers[LAYER])
        deviation_mm = 1000 * merge_distances(entry.scan.shape, parts)
        output.write_file(f"{entry.stem}.deviation.npy", encode_npy(deviation_mm))

    def _list_estimates(self, entry: ExportEntry, _output: ExportContext) -> tuple[Item, list[Estimate]]:
        frame_id, estimates = self._numbering.get_frame_id(entry.item), []
        for pose in get_poses(entry.layers[LAYER][1]):
            ids = frame_id.scene_id, frame_id.image_id, self._object_ids[self._get_mesh(entry, pose).path]
            estimates.append(Estimate(*ids, pose.effective_score, pose.pose[:3, :3], 1000 * pose.pose[:3, 3]))
        return entry.item, estimates

    def _write_results(self, scans: Iterable[tuple[Item, list[Estimate]]], output: ExportContext) -> None:
        """Write one file for each split, since its name is all that identifies the split."""
        assert self._project is not None
        estimates_by_split: dict[str, dict[Item, list[Estimate]]] = defaultdict(dict)
        for item, rows in scans:
            estimates_by_split[self._numbering.get_frame_id(item).split][item] = rows
        for split, estimates_by_item in estimates_by_split.items():
            path = next(iter(estimates_by_item)).path
            is_in_dataset = (frame_id := parse_frame_id(path)) and frame_id.split
            root = path.parents[3] if is_in_dataset else self._project.directory
            stem = format_results_stem(_METHOD_NAME, root.resolve().name, split)
            estimates = [estimate for rows in estimates_by_item.values() for estimate in rows]
            output.write_file(f"{stem}.csv", encode_results(estimates))
            frame_ids = {item: self._numbering.get_frame_id(item) for item in estimates_by_item}
            meshes = self._select_meshes(estimate.object_id for estimate in estimates)
            self._write_name_map(stem + NAME_MAP_SUFFIX, frame_ids, meshes, output)

    def _write_frame(self, entry: ExportEntry, output: ExportContext) -> bop.Frame:
        frame_id = self._numbering.get_frame_id(entry.item, entry.subset)
        if LAYER not in entry.layers:  # simulated from shapes that are not the project's CAD meshes
            return bop_dataset.write_simulated_frame(entry, frame_id, output)
        frame = bop.Frame(entry.item, frame_id, bop.write_images(entry, frame_id, output), entry.scan.shape)
        for pose in get_poses(entry.layers[LAYER][1]):
            mesh = self._get_mesh(entry, pose)
            row = bop_dataset.write_instance(frame, entry.scan, mesh, pose.pose, output)
            row["obj_id"] = self._object_ids[mesh.path]
        return frame

    def _write_dataset(self, results: Iterable[bop.Frame], output: ExportContext) -> None:
        if not (frames := list(results)):
            return
        meshes = {}
        if posed_frames := [frame for frame in frames if frame.simulated_solids is None]:
            output.add_note_if(
                len(posed_frames) < len(frames), "Scans without pose labels are omitted from the tables."
            )
            meshes = self._select_meshes(row["obj_id"] for frame in posed_frames for row in frame.ground_truth)
            bop_dataset.write_labelled_dataset(posed_frames, meshes, output)
        else:
            bop_dataset.write_simulated_dataset(frames, output)
        self._write_name_map(NAME_MAP_FILE, {frame.item: frame.id for frame in frames}, meshes, output)

    def _select_meshes(self, object_ids: Iterable[int]) -> dict[int, CadMesh]:
        used_ids = set(object_ids)
        return {object_id: self._meshes[path] for path, object_id in self._object_ids.items() if object_id in used_ids}

    def _write_name_map(
        self, file_name: str, frame_ids: dict[Item, FrameId], meshes: dict[int, CadMesh], output: ExportContext
    ) -> None:
        renamed_meshes = {
            object_id: mesh.name for object_id, mesh in meshes.items() if mesh.name != format_bop_name(object_id)
        }
        name_map = NameMap(self._numbering.get_scan_names(frame_ids), renamed_meshes)
        if name_map.scans or name_map.meshes:
            output.write_file(file_name, name_map.to_json_bytes())
