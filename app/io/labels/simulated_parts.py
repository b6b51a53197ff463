"""Match the labelled parts of a simulated scan to the poses and meshes in the simulator's `truth` directory."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.layer_types import PARTS
from scanmend.app.core.parts import is_part
from scanmend.app.io.labels.entries import ExportContext, ExportEntry, Shape
from scanmend.app.io.labels.masks import read_mask
from scanmend.app.io.text import read_text
from scanmend.inference.label_values import ANY_PART


@dataclass(frozen=True)
class SimulatedSolid:
    """The mesh that simulated parts with the same `identifier` are copies of."""

    identifier: str
    class_name: str
    mesh_path: Path | None
    """None if the simulator did not store the mesh."""


@dataclass(frozen=True, eq=False)
class SimulatedPart:
    """A copy of `solid` at the 4 x 4 model-to-camera `pose`, in metres, and the H x W `mask` of its label."""

    solid: SimulatedSolid
    pose: np.ndarray
    mask: np.ndarray


def get_solid_path(scan_directory: Path, identifier: str) -> Path:
    """Return the mesh file of the solid `identifier`, for the simulated scans in `scan_directory`."""
    return scan_directory / "truth" / "solids" / f"{identifier}.glb"


def read_simulated_parts(entry: ExportEntry, output: ExportContext) -> list[SimulatedPart]:
    """Return the parts of `entry` that match a simulated part. Raise `ScanmendError` if it is not simulated."""
    item = entry.item
    truth_path = item.path.parent / "truth" / f"{item.path.stem}.parts.json"
    if PARTS.name not in entry.layers or not truth_path.exists():
        raise ScanmendError(
            f"{item.name} has no 6-DoF poses. Label its poses, or export its parts in another format.", path=item.path
        )
    with wrap_read_errors(truth_path):
        rows = {row["id"]: row for row in json.loads(read_text(truth_path))}
        poses = {part_id: np.array(row["pose"], float).reshape(4, 4) for part_id, row in rows.items()}
    simulated_ids = read_mask(truth_path.with_suffix(".png"), item, entry.scan).ravel()
    simulated_areas = np.bincount(simulated_ids)
    parts = []
    for shape in entry.list_shapes(output):
        part_id = _match_simulated_part(shape, simulated_ids, simulated_areas)
        output.add_note_if(part_id not in poses, "Parts that match no simulated part have no pose, and were left out.")
        if part_id in poses and shape.pixels is not None:
            mask = np.zeros(entry.scan.shape, bool)
            mask.ravel()[shape.pixels] = True
            identifier = str(rows[part_id].get("solid") or "")
            output.add_note_if(
                not identifier, "Scans simulated by Scanmend 0.2 do not identify equal parts: each has its own obj_id."
            )
            mesh_path = get_solid_path(item.path.parent, identifier)
            has_mesh = identifier.isalnum() and mesh_path.is_file()
            solid = SimulatedSolid(identifier or f"{item.name}/{part_id}", shape.name, mesh_path if has_mesh else None)
            parts.append(SimulatedPart(solid, poses[part_id], mask))
    return parts


def _match_simulated_part(shape: Shape, simulated_ids: np.ndarray, simulated_areas: np.ndarray) -> int:
    """Return the id of the simulated part whose IoU with `shape` exceeds 0.5, or 0. The label's id may be any."""
    covered_ids = simulated_ids[[] if shape.pixels is None else shape.pixels]
    intersections = np.bincount(covered_ids[is_part(covered_ids)], minlength=1)
    part_id = int(intersections.argmax())
    union = np.count_nonzero(covered_ids < ANY_PART) + simulated_areas[part_id] - intersections[part_id]
    return part_id if 2 * intersections[part_id] > union else 0
