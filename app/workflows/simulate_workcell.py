"""Simulate labelled scans that resemble those of a project's workcell."""

import tempfile
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.hints import Hint
from scanmend.app.core.layer_types import PARTS
from scanmend.app.inspection.measurements import estimate_local_noise
from scanmend.app.io.meshes.triangles import write_mesh
from scanmend.app.models.work_area import find_work_areas, fit_work_area
from scanmend.app.project.project import Project
from scanmend.app.project.splits import find_pinned_splits
from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.simulation.output import simulate_project
from scanmend.app.simulation.workcell_model import WorkcellModel
from scanmend.app.tasks.poses.mesh_library import MeshLibrary, open_project_library
from scanmend.app.utils.parallel import try_read
from scanmend.app.utils.progress import ProgressCallback, ignore_progress


def simulate_workcell(
    project: Project,
    output_directory: Path,
    count: int,
    seed: int = 0,
    progress_callback: ProgressCallback = ignore_progress,
) -> Project:
    """Simulate `count` bin scans of the project's CAD meshes into `output_directory`, and open it as a project.

    The sensor is estimated from the first scan that is not in the test split. The bin is the first work area,
    or is detected from its rim.
    """
    pins = find_pinned_splits([(project, item) for item in project.require_items(PARTS.name).items])
    item = next((item for item, pin in zip(project.items, pins, strict=True) if pin != "test"), None)
    if item is None:
        raise ScanmendError("Simulating the workcell needs a scan that is not in the test split.")
    workcell = project.get_workcell(item.path)
    if other := next((other for other in project if project.get_workcell(other.path) != workcell), None):
        raise ScanmendError(
            f"{item.name} and {other.name} have different workcells. Open the directory of the one to simulate."
        )
    if workcell.cad_path is None:
        raise ScanmendError("Simulating the workcell needs the parts' CAD meshes.", hint=Hint.SET_CAD_MESHES)
    scan = project.read_scan(item, "Simulating the workcell")
    pixel_indices = np.arange(scan.depth.size)
    work_areas = workcell.work_areas or try_read(find_work_areas, scan)
    work_area = work_areas[0] if work_areas else fit_work_area(scan, pixel_indices)
    workcell_model = WorkcellModel.from_scan(scan, work_area, estimate_local_noise(scan, pixel_indices))
    with tempfile.TemporaryDirectory() as mesh_directory:
        mesh_paths = _write_part_meshes(open_project_library(project, item.path), Path(mesh_directory))
        config = SimulationConfig("bin", count, seed, meshes=mesh_paths, workcell=workcell_model)
        report = simulate_project(config, output_directory, progress_callback)
    if report.errors:
        raise ScanmendError(report.errors[0])
    return Project(output_directory)


def _write_part_meshes(library: MeshLibrary, directory: Path) -> tuple[Path, ...]:
    """Write the enabled parts of `library` under their names as GLB, which states that they are in metres."""
    paths = {directory / f"{name.replace('/', '-')}.glb": mesh for name, mesh in library.items() if mesh.is_target}
    if not paths:
        raise ScanmendError(f"All meshes in {library.path} are containers or are switched off. Enable a part.")
    for path, mesh in paths.items():
        write_mesh(path, *mesh.geometry)
    return tuple(paths)
