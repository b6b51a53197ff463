"""The generated demo project."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import platformdirs

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.project.label_store import LabelStore
from scanmend.app.project.project import Project
from scanmend.app.project.settings import Settings, write_settings
from scanmend.app.utils.parallel import parallel_map_strict

_UNLABELLED_SCAN_COUNT = 3
_PART_SIZE_MM = 80


def open_demo_project() -> Project:
    """Open the demo project, generating it on first use. It is in the user's data directory, so edits persist."""
    project_directory = Path(platformdirs.user_data_dir("scanmend")) / "demo"
    for directory, generate in (
        (project_directory, _generate_scans),
        (project_directory / "pictures", _generate_image_sets),
    ):
        if not directory.exists():
            with wrap_read_errors(directory.parent):
                directory.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".") as staging_directory:
                    generate(Path(staging_directory) / "new")
                    (Path(staging_directory) / "new").rename(directory)
    return Project(project_directory)


def _generate_image_sets(directory: Path) -> None:
    from scanmend.app.simulation.objects.furniture import create_built_in_object
    from scanmend.app.simulation.objects.image_sets import save_shape

    for index, family in enumerate(("chair", "mug", "table", "sofa")):
        rng = np.random.default_rng([34, index])
        save_shape(directory, family, create_built_in_object(family, rng), rng)


def _generate_scans(directory: Path) -> None:
    """Simulate bin, table and turntable scans, and leave the first few bins and the later views unlabelled."""
    from scanmend.app.simulation.config import SimulationConfig
    from scanmend.app.simulation.output import save_simulated_scan

    bins = SimulationConfig("bin", seed=31, parts=(14, 32), artefacts=(0.006, 0.02), copies=0.4)
    table = SimulationConfig("table", seed=32, sensor="consumer-dots", parts=(5, 8), artefacts=(0.003, 0.01), copies=0)
    turntable = SimulationConfig("turntable", 12, seed=33, sensor="industrial-binned", artefacts=(0.02, 0.05))
    jobs = [(directory, f"bin-{index + 1}", bins, index) for index in range(6)] + [
        (directory, f"table-{index + 1}", table, index) for index in range(2)
    ]
    jobs += [(directory / "turntable", f"view-{index + 1}", turntable, index) for index in range(turntable.count)]
    list(parallel_map_strict(lambda job: save_simulated_scan(job[0], job[1], job[2].simulate_scan(job[3])), jobs))
    generate_cad_scan(directory)
    # With one approved view of the turntable, each scene has the same weight in a mean score.
    for scan_directory, stem, _, _ in (*jobs[:_UNLABELLED_SCAN_COUNT], *jobs[1 - turntable.count :]):
        shutil.rmtree(LabelStore.from_directory(scan_directory).get_record_directory(f"{stem}.npy"))


def generate_cad_scan(directory: Path) -> None:
    """Simulate a scan for pose estimation, and register its parts' meshes as the project's CAD meshes."""
    from scanmend.app.io.meshes.triangles import write_mesh
    from scanmend.app.simulation.config import SimulationConfig
    from scanmend.app.simulation.output import save_simulated_scan
    from scanmend.app.simulation.shapes import SHAPE_BUILDERS

    store_directory = LabelStore.from_directory(directory).path
    meshes = tuple(store_directory / f"cad/{name}.stl" for name in ("bracket", "bolt", "mug"))
    for path in meshes:
        shape = SHAPE_BUILDERS[path.stem](np.random.default_rng(35))
        write_mesh(path, _PART_SIZE_MM * shape.vertices, shape.faces)
    config = SimulationConfig("bin", seed=36, meshes=meshes, parts=(12, 12), artefacts=(0.003, 0.01), copies=0)
    save_simulated_scan(directory, "cad-parts", config.simulate_scan(0))
    write_settings(store_directory, Settings(cad=f"{store_directory.name}/cad"))
