"""Write the instances, models and targets of a BOP dataset, from pose labels or from simulated parts."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from scanmend.app.core.parts import compute_bounding_box
from scanmend.app.core.scan import Scan
from scanmend.app.io.labels import bop, bop_ground_truth
from scanmend.app.io.labels.bop_ids import FrameId
from scanmend.app.io.labels.entries import ExportContext, ExportEntry
from scanmend.app.io.labels.simulated_parts import read_simulated_parts
from scanmend.app.io.meshes.mesh_files import MODELS_INFO
from scanmend.app.tasks.poses.mesh_library import UNKNOWN_SYMMETRIES_KEY, CadMesh, format_bop_name
from scanmend.app.tasks.poses.rendering import render_pose
from scanmend.app.utils.atomic_write import encode_json

_MODEL_DIRECTORIES = ("models", "models_eval")
"""The toolkit computes pose errors with the second."""
_TARGET_SPLITS = ("test", "val", "train")
"""The targets file lists the first of these splits that a dataset has."""
_MISSING_SOLIDS_NOTE = (
    "Some scans have no meshes in truth/solids, so their masks cover only measured pixels, and visib_fract, the "
    "models and the targets are omitted. Simulate them again to get those."
)


def write_instance(
    frame: bop.Frame,
    scan: Scan,
    mesh: CadMesh,
    pose: np.ndarray,
    output: ExportContext,
    exact_mask: np.ndarray | None = None,
) -> bop.Record:
    """Write the masks of `mesh` at the 4 x 4 `pose`, append it to `frame`, and return its row of `scene_gt.json`.

    The H x W `exact_mask` replaces the toolkit's depth test at the pixels that have depth.
    """
    rendering = render_pose(scan, mesh, pose)
    amodal_mask = rendering.expand_depth(scan.shape) > 0
    visible_mask = bop_ground_truth.compute_visible_mask(scan, rendering.window, rendering.depth)
    if exact_mask is not None:
        visible_mask = np.where(scan.valid, exact_mask & amodal_mask, visible_mask)
    frame.write_mask("mask", amodal_mask, output)
    frame.write_mask("mask_visib", visible_mask, output)
    pixels = np.flatnonzero(visible_mask)
    visible_box = compute_bounding_box(pixels, scan.shape[1]) if len(pixels) else None
    valid_count = int(np.count_nonzero(amodal_mask & scan.valid))
    frame.ground_truth_info.append(
        bop_ground_truth.encode_instance_info(rendering.box, rendering.area, valid_count, visible_box, len(pixels))
    )
    frame.ground_truth.append(row := bop.encode_pose(pose))
    return row


def write_simulated_frame(entry: ExportEntry, frame_id: FrameId, output: ExportContext) -> bop.Frame:
    """Write the parts of a simulated scan that has no pose labels. `write_simulated_dataset` assigns their `obj_id`."""
    scan, parts = entry.scan, read_simulated_parts(entry, output)
    camera, solids = bop.write_images(entry, frame_id, output), [part.solid for part in parts]
    frame = bop.Frame(entry.item, frame_id, camera, scan.shape, simulated_solids=solids)
    meshes = {solid: CadMesh(solid.mesh_path) for solid in solids if solid.mesh_path}
    for part in parts:
        if mesh := meshes.get(part.solid):
            write_instance(frame, scan, mesh, part.pose, output, exact_mask=part.mask)
            continue
        frame.write_mask("mask_visib", part.mask, output)
        pixels = np.flatnonzero(part.mask)
        box = bop_ground_truth.encode_box(compute_bounding_box(pixels, scan.shape[1]))
        frame.ground_truth_info.append({"bbox_visib": box, "px_count_visib": len(pixels)})
        frame.ground_truth.append(bop.encode_pose(part.pose))
    return frame


def write_labelled_dataset(frames: Sequence[bop.Frame], meshes: Mapping[int, CadMesh], output: ExportContext) -> None:
    """Write the files that `frames` with pose labels share. `meshes` is by object id."""
    model_infos = {
        object_id: {"diameter": 1000 * mesh.diameter} | _write_model(object_id, mesh, output) | _encode_symmetries(mesh)
        for object_id, mesh in meshes.items()
    }
    _write_tables(frames, {object_id: mesh.display_name for object_id, mesh in meshes.items()}, output)
    _write_model_infos(model_infos, output)
    _write_targets(frames, {object_id for object_id, mesh in meshes.items() if mesh.is_target}, output)


def write_simulated_dataset(frames: Sequence[bop.Frame], output: ExportContext) -> None:
    """Assign an `obj_id` to each simulated solid in `frames`, and write the files that the frames share."""
    # An obj_id identifies one mesh, and a class may contain many.
    instances = [solid for frame in frames for solid in frame.simulated_solids or ()]
    unique_solids = {solid.identifier: solid for solid in instances}.values()
    sorted_solids = sorted(unique_solids, key=lambda solid: (output.classes.index(solid.class_name), solid.identifier))
    solids = dict(enumerate(sorted_solids, 1))
    object_ids = {solid.identifier: object_id for object_id, solid in solids.items()}
    for row, solid in zip((row for frame in frames for row in frame.ground_truth), instances, strict=True):
        row["obj_id"] = object_ids[solid.identifier]
    _write_tables(frames, {object_id: solid.class_name for object_id, solid in solids.items()}, output)
    if not all(solid.mesh_path for solid in instances):
        output.add_note_if(True, _MISSING_SOLIDS_NOTE)
        return
    # Nearly every simulated part has its own mesh, and the template for its diameter and symmetries takes a second.
    model_infos = {}
    for object_id, solid in solids.items():
        assert solid.mesh_path
        mesh = CadMesh(solid.mesh_path)
        info = {"diameter": 1000 * _compute_diameter(mesh.geometry[0]), UNKNOWN_SYMMETRIES_KEY: True}
        model_infos[object_id] = info | _write_model(object_id, mesh, output)
    output.add_note_if(model_infos, "models_info.json lists no symmetries for simulated shapes.")
    _write_model_infos(model_infos, output)
    _write_targets(frames, solids, output)


def _compute_diameter(vertices: np.ndarray) -> float:
    """Return the largest distance between two of the V x 3 `vertices`."""
    from scipy.spatial import ConvexHull
    from scipy.spatial.distance import pdist

    return float(pdist(vertices[ConvexHull(vertices, qhull_options="QJ").vertices]).max())  # QJ accepts a planar mesh


def _write_tables(frames: Sequence[bop.Frame], class_names: Mapping[int, str], output: ExportContext) -> None:
    bop.write_tables(frames, output)
    output.write_file(bop.CLASSES_FILE, encode_json(class_names))


def _write_model(object_id: int, mesh: CadMesh, output: ExportContext) -> bop.Record:
    """Write `mesh` to each model directory, and return the fields of its bounding box in `models_info.json`."""
    content = bop_ground_truth.encode_model(*mesh.geometry, mesh.vertex_colours)
    for directory in _MODEL_DIRECTORIES:
        output.write_file(f"{directory}/{format_bop_name(object_id)}.ply", content)
    box: bop.Record = {}
    for axis_name, coordinates in zip("xyz", 1000 * mesh.geometry[0].T, strict=True):
        box |= {f"min_{axis_name}": float(coordinates.min()), f"size_{axis_name}": float(np.ptp(coordinates))}
    return box


def _write_model_infos(model_infos: Mapping[int, bop.Record], output: ExportContext) -> None:
    for directory in _MODEL_DIRECTORIES:
        output.write_file(f"{directory}/{MODELS_INFO}", encode_json(model_infos))


def _encode_symmetries(mesh: CadMesh) -> bop.Record:
    """Return the symmetry fields of `mesh` in `models_info.json`."""
    info: dict[str, Any] = {}
    discrete = mesh.symmetries.discrete.copy()
    discrete[:, :3, 3] *= 1000
    if len(discrete):
        info["symmetries_discrete"] = discrete.reshape(-1, 16).tolist()
    if axes := mesh.symmetries.continuous.tolist():
        info["symmetries_continuous"] = [{"axis": axis, "offset": [1000 * x for x in point]} for axis, point in axes]
    return info


def _write_targets(frames: Sequence[bop.Frame], object_ids: Collection[int], output: ExportContext) -> None:
    """Write the sufficiently visible instances of `object_ids` in `frames`."""
    split = min({frame.id.split for frame in frames}, key=lambda name: (_TARGET_SPLITS.index(name.split("_")[0]), name))
    targets = bop_ground_truth.encode_targets(
        (frame.id, row["obj_id"])
        for frame in frames
        if frame.id.split == split
        for row, info in zip(frame.ground_truth, frame.ground_truth_info, strict=True)
        if info["visib_fract"] >= bop_ground_truth.MIN_TARGET_VISIBLE_FRACTION and row["obj_id"] in object_ids
    )
    output.write_file(bop_ground_truth.TARGETS_FILE, encode_json(targets))
