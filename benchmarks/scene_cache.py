"""Cache the arrays of a long computation on disk, so that an interrupted run resumes."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from scanmend import Camera, Scan
from scanmend.app.models.registry import load_part_model
from scanmend.app.simulation.part_library import SceneMesh
from scanmend.app.tasks.poses.observation import segment_scan
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.benchmarks.shiny_scenes import ShinyScene, simulate_scene


def load_or_compute(path: Path, compute_arrays: Callable[[], Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Return the arrays in the archive at `path`, which is first written from `compute_arrays` if it is missing."""
    if not path.exists():
        content = io.BytesIO()
        np.savez(content, **compute_arrays())
        write_bytes(path, content.getbuffer(), sync=False)
    with np.load(path) as archive:
        return dict(archive)


def load_scene(directory: Path, meshes: list[SceneMesh], seed: int) -> tuple[ShinyScene, np.ndarray]:
    """Return `simulate_scene(meshes, seed)` and its H x W segments from the part model, cached in `directory`."""

    def compute_arrays() -> dict[str, Any]:
        scan, instance_ids, instances, searched_names = simulate_scene(meshes, seed)
        names, poses = zip(*instances, strict=True)
        return {
            "depth": scan.depth,
            "intrinsics": (scan.camera.fx, scan.camera.fy, scan.camera.cx, scan.camera.cy),
            "segments": segment_scan(scan, load_part_model(None)),
            "instance_ids": instance_ids,
            "names": names,
            "poses": poses,
            "searched_names": searched_names,
        } | ({} if scan.picture is None else {"image": scan.picture})

    arrays = load_or_compute(directory / f"scene-{seed}.npz", compute_arrays)
    scan = Scan(arrays["depth"], Camera(*arrays["intrinsics"].tolist()), arrays.get("image"))
    instances = list(zip(arrays["names"].tolist(), arrays["poses"], strict=True))
    return ShinyScene(scan, arrays["instance_ids"], instances, arrays["searched_names"].tolist()), arrays["segments"]
