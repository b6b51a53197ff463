"""The masks, visibility figures, models and targets of a BOP dataset, computed as the BOP toolkit does."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.layer_metadata import Box
from scanmend.app.core.scan import Scan
from scanmend.app.io.labels.bop_ids import FrameId, parse_frame_id
from scanmend.app.io.text import read_text

TARGETS_FILE = "test_targets_bop19.json"
MIN_TARGET_VISIBLE_FRACTION = 0.1
_VISIBILITY_TOLERANCE_METRES = 0.015
_NO_BOX = (-1, -1, -1, -1)


def compute_visible_mask(scan: Scan, window: tuple[slice, slice], model_depth: np.ndarray) -> np.ndarray:
    """Return the H x W mask of the model's pixels that have no point, or none far in front of it along the ray.

    `model_depth` covers `window` of `scan`, in metres, with 0 outside the silhouette.
    """
    ray_x, ray_y = (values[window] for values in scan.camera.compute_rays(scan.shape))
    gaps = (model_depth - scan.depth[window]) * np.sqrt(ray_x**2 + ray_y**2 + 1)
    mask = np.zeros(scan.shape, bool)
    mask[window] = (model_depth > 0) & ((gaps <= _VISIBILITY_TOLERANCE_METRES) | ~scan.valid[window])
    return mask


def encode_box(box: Box) -> Box:
    """Convert (x, y, column count, row count) to BOP's box, whose size runs between the outermost pixel centres."""
    x, y, width, height = box
    return x, y, width - 1, height - 1


def encode_instance_info(
    silhouette_box: Box, silhouette_area: int, valid_count: int, visible_box: Box | None, visible_count: int
) -> dict[str, Any]:
    """Return an entry of `scene_gt_info.json`. The silhouette includes any part beyond the image's edges."""
    return {
        "bbox_obj": encode_box(silhouette_box) if visible_box else _NO_BOX,
        "bbox_visib": encode_box(visible_box) if visible_box else _NO_BOX,
        "px_count_all": silhouette_area,
        "px_count_valid": valid_count,
        "px_count_visib": visible_count,
        "visib_fract": visible_count / max(silhouette_area, 1),
    }


def encode_model(vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray | None) -> bytes:
    """Encode V x 3 `vertices` in metres as a PLY model in millimetres, with vertex normals and any `colours`."""
    import trimesh

    mesh = trimesh.Trimesh(1000 * vertices, faces, vertex_colors=colours, process=False)
    return trimesh.exchange.ply.export_ply(mesh, vertex_normal=True)


def encode_targets(instances: Iterable[tuple[FrameId, int]]) -> list[dict[str, int]]:
    """Count `instances`, each a frame and an object id, into the entries of a targets file."""
    counts = Counter((frame.scene_id, frame.image_id, object_id) for frame, object_id in instances)
    return [
        {"scene_id": scene_id, "im_id": image_id, "obj_id": object_id, "inst_count": count}
        for (scene_id, image_id, object_id), count in sorted(counts.items())
    ]


def select_target_scans(scan_paths: Iterable[Path]) -> set[Path]:
    """Return `scan_paths`, without the images of a BOP test split that its dataset's targets file does not list."""
    targets: dict[Path, set[tuple[int, int]] | None] = {}
    selected_paths = set()
    for path in scan_paths:
        if (frame := parse_frame_id(path)) and frame.split.startswith("test"):
            targets_path = path.parents[3] / TARGETS_FILE
            if targets_path not in targets:
                targets[targets_path] = _read_target_images(targets_path)
            if (images := targets[targets_path]) is not None and (frame.scene_id, frame.image_id) not in images:
                continue
        selected_paths.add(path)
    return selected_paths


def _read_target_images(path: Path) -> set[tuple[int, int]] | None:
    if not path.is_file():
        return None
    with wrap_read_errors(path):
        return {(int(row["scene_id"]), int(row["im_id"])) for row in json.loads(read_text(path))}
