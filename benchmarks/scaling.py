"""Time readers, tools, models and exporters on a 1032 x 772 scan, and on one with ten times its points: `scaling`."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from scanmend import Export, Project, Scan, evaluate, export, import_labels, load_model, read_scan
from scanmend.app.editing import connectivity, region_growing, selection, splitting
from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.app.editing.point_projection import PointProjection
from scanmend.app.io.labels.polygons import fill_polygon
from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.simulation.output import save_simulated_scan
from scanmend.app.simulation.scanner import SimulatedScan
from scanmend.app.utils.memory import configure_allocator
from scanmend.app.visualization.overlays import DISPLAY_MODES
from scanmend.app.workflows.export_formats import list_formats
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.benchmarks.timing import measure_seconds

LARGE_SCAN_SCALE = 10**0.5

type Jobs = Iterator[tuple[str, Callable[[], object]]]
"""Functions to time, by title. A job may read the files that an earlier job wrote."""


def simulate_bin() -> SimulatedScan:
    """Simulate the 1032 x 772 scan of 40 parts that this benchmark uses."""
    return SimulationConfig("bin", seed=992, parts=(40, 40)).simulate_scan(0)


def resize_scan(simulated: SimulatedScan, scale: float) -> SimulatedScan:
    """Return `simulated` with `scale` times as many rows and columns, by nearest-neighbour interpolation."""
    resize_image = partial(cv2.resize, dsize=None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
    scan = simulated.scan
    assert scan.picture is not None
    return replace(
        simulated,
        scan=Scan.from_depth(
            resize_image(scan.depth), scan.camera.scale_intrinsics(scale), picture=resize_image(scan.picture)
        ),
        artefacts=resize_image(simulated.artefacts),
        parts=resize_image(simulated.parts),
        kinds=resize_image(simulated.kinds),
    )


def generate_tool_jobs(simulated: SimulatedScan) -> Jobs:
    """Yield a job for each editing tool and display mode. Each call gets a copy of the scan, with empty caches."""
    height, width = simulated.scan.shape
    ids = simulated.parts
    seed = int(np.flatnonzero(ids == 1)[50])
    vertices = np.array([(0.3, 0.3), (0.7, 0.3), (0.5, 0.7)]) * (width, height)

    def select_by_3d_lasso(scan: Scan) -> object:
        projection = PointProjection(scan, scan.valid, OrbitCamera.from_side(scan), 800, 600)
        return projection.select_points(np.arange(240_000), include_occluded=False)

    def run_on_copy(tool: Callable[[Scan], object]) -> object:
        return tool(replace(simulated.scan))

    tools: dict[str, Callable[[Scan], object]] = {
        "Brush stroke": lambda scan: selection.select_stroke(scan.shape, vertices[0], vertices[0] + 40, 30),
        "Polygon": lambda scan: fill_polygon(vertices, scan.shape),
        "Fill": lambda scan: connectivity.flood_fill(scan, ids, seed, stop_at_edges=True),
        "Connected component": lambda scan: connectivity.select_surface_component(scan, seed),
        "Wand": lambda scan: region_growing.select_smooth_surface(scan, seed, 3, 20),
        "Plane": lambda scan: region_growing.select_plane(scan, seed, 3, behind=False),
        "Convex segment": lambda scan: region_growing.select_convex_segment(scan, seed),
        "Split": lambda scan: splitting.split_along_path(scan.shape, np.flatnonzero(ids == 1), vertices[:2]),
        "3D lasso, first stroke": select_by_3d_lasso,
        **{f"Show {name}": draw_scan for name, draw_scan in DISPLAY_MODES.items()},
    }
    for title, tool in tools.items():
        yield title, partial(run_on_copy, tool)


def generate_file_jobs(simulated: SimulatedScan, directory: Path) -> Jobs:
    """Yield the jobs that read, predict, evaluate, export and import `simulated`, as a project under `directory`."""
    save_simulated_scan(directory / "scans", "scan", simulated)
    project = Project(directory / "scans")
    yield "Read NPY", partial(project.read, project.items[0])
    for task in ("artefacts", "parts"):
        yield f"Predict {task}", partial(load_model(task).predict, simulated.scan)
        yield f"Evaluate {task}", partial(evaluate, project, load_model(task))
    for name, export_format in list_formats().items():
        if export_format.write_scan and export_format.layers != ("poses",):
            yield f"Export {name}", partial(export, project, Export(name, directory / name))
    for name in ("ply", "pcd"):
        yield f"Read {name.upper()}", partial(read_scan, directory / name / f"scan.labelled.{name}")
    for suffix, dtype in (("png", np.uint16), ("tiff", np.float32)):
        path = directory / f"depth.{suffix}"
        cv2.imwrite(str(path), (1000 * simulated.scan.depth).astype(dtype))
        yield f"Read {suffix.upper()}", partial(read_scan, path)
    for name in ("png", "coco", "yolo", "ply"):
        yield f"Import {name}", partial(import_labels, project, directory / name)


def main(temporary_directory: Path) -> None:
    """Print the shorter of two times for each job at both sizes."""
    configure_allocator()
    small_scan = simulate_bin()
    columns = []
    for index, simulated in enumerate((small_scan, resize_scan(small_scan, LARGE_SCAN_SCALE))):
        jobs = chain(generate_tool_jobs(simulated), generate_file_jobs(simulated, temporary_directory / str(index)))
        columns.append({title: min(measure_seconds(job), measure_seconds(job)) for title, job in jobs})
    print_header("Job", "0.8 M points, ms", "8 M points, ms")
    for title in columns[0]:
        print_row(title, *(round(1000 * column[title]) for column in columns))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
