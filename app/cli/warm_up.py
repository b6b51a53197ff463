"""Fill the caches of bytecode, numba kernels and ONNX subgraphs: `warm_up [first] [rest]`.

The set-up scripts wait for the stage "first", which the first window needs, and run "rest" in the background. A command
that starts meanwhile compiles whatever it does not find. Imports are inside the jobs, so that their bytecode is cached.
"""

import compileall
import re
import sys
import sysconfig
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import scanmend

if TYPE_CHECKING:
    from scanmend.app.core.scan import Scan

_UNUSED_SOURCE_PATTERN = re.compile(
    r"[/\\](tests|examples|testing[/\\]_internal|transformers[/\\]models[/\\](?!auto|sam2)\w+)[/\\]"
)


@contextmanager
def _simulate_scan() -> Iterator[tuple[Scan, Path]]:
    """Yield a scan of a bin of bricks, and the temporary directory of their CAD mesh."""
    import trimesh

    from scanmend.app.simulation.config import SimulationConfig

    with tempfile.TemporaryDirectory() as directory:
        mesh_path = Path(directory) / "brick.stl"
        trimesh.creation.box((20, 40, 70)).export(mesh_path)
        config = SimulationConfig("bin", sensor="industrial-binned", meshes=(mesh_path,), parts=(6, 6))
        yield config.simulate_scan(0).scan, Path(directory)


def _predict_task(task_name: str) -> None:
    with _simulate_scan() as (scan, cad_directory):
        scanmend.load_model(task_name, cad=cad_directory).predict(scan)


def _warm_up_artefacts() -> None:
    _predict_task("artefacts")


def _warm_up_parts() -> None:
    _predict_task("parts")


def _warm_up_poses() -> None:
    _predict_task("poses")


def _warm_up_voxels() -> None:
    from scanmend.app.simulation.objects.image_sets import simulate_shapes

    with tempfile.TemporaryDirectory() as directory:
        simulate_shapes(Path(directory), 1)
        [item] = scanmend.Project(directory).image_sets
        scanmend.load_model("voxels").predict(scanmend.read_image_set(item.path).but(views=2))


def _warm_up_window() -> None:
    import numpy as np

    from scanmend.app.editing.orbit_camera import OrbitCamera
    from scanmend.app.editing.point_projection import PointProjection

    package_directory = Path(scanmend.__file__).parent
    compileall.compile_dir(package_directory, maxlevels=0, quiet=2)
    for name in ("app", "inference", "resources", "widgets"):
        compileall.compile_dir(package_directory / name, quiet=2)
    with _simulate_scan() as (scan, _):
        for source in (scan, scanmend.PointCloud.from_points(scan.points[scan.valid], depth_scale=1)):
            projection = PointProjection(source, source.valid, OrbitCamera.from_sensor(scan), 100, 100)
            projection.select_points(np.arange(100), include_occluded=False)
    for name in ("app.cli.program", "widgets.main_window.window", "widgets.views.frame_renderer"):
        import_module(f"scanmend.{name}")


def _warm_up_tools() -> None:
    import numpy as np

    from scanmend.app.editing.cloud_regions import CloudRegions
    from scanmend.app.editing.convex_segments import label_convex_segments
    from scanmend.app.inspection.distances import compute_distances_to_scan
    from scanmend.app.tasks.voxels.rendering import render_thumbnail

    render_thumbnail(np.ones((2, 2, 2), np.uint8))
    with _simulate_scan() as (scan, _):
        cloud = scanmend.PointCloud.from_points(scan.points[scan.valid], depth_scale=1)
        scanmend.load_model("artefacts").predict(cloud)
        CloudRegions(cloud, np.zeros(3)).select_component(0)
        compute_distances_to_scan(scan, scan)
        label_convex_segments(scan)


def _compile_libraries() -> None:
    """Compile the installed libraries, if `PYTHONDONTWRITEBYTECODE` stops Python from caching them on first import."""
    if sys.flags.dont_write_bytecode:
        warnings.simplefilter("ignore", SyntaxWarning)
        compileall.compile_dir(sysconfig.get_path("purelib"), rx=_UNUSED_SOURCE_PATTERN, quiet=2)


_JOBS_BY_STAGE: dict[str, list[Callable[[], None]]] = {
    "first": [_warm_up_artefacts, _warm_up_window, _warm_up_parts],
    "rest": [_warm_up_poses, _warm_up_tools, _warm_up_voxels, _compile_libraries],
}


def _run_job(job: Callable[[], None]) -> None:
    sys.dont_write_bytecode = False
    job()


if __name__ == "__main__":
    for stage in sys.argv[1:]:
        # numba compiles one function at a time in each process. VTK and torch's Triton must not share one.
        with ProcessPoolExecutor(max_tasks_per_child=1) as executor:
            list(executor.map(_run_job, _JOBS_BY_STAGE[stage]))
