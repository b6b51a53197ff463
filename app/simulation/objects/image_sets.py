"""Render and voxelise meshes into a project in the 3D-R2N2 layout."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.fingerprint import compute_fingerprint
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_types import VOXELS
from scanmend.app.core.voxel_grid import create_voxel_layer
from scanmend.app.core.voxelisation import voxelise_mesh
from scanmend.app.io.cameras import r2n2 as dataset
from scanmend.app.io.image_sets.reader import read_image_set
from scanmend.app.io.images import write_png
from scanmend.app.io.items import IMAGE_SET_KEY
from scanmend.app.io.meshes.binvox import encode_binvox
from scanmend.app.io.meshes.triangles import find_meshes, read_mesh
from scanmend.app.project.label_store import LabelStore
from scanmend.app.project.record_writer import add_labels
from scanmend.app.simulation.objects.furniture import FAMILIES, create_built_in_object
from scanmend.app.simulation.objects.object_mesh import VIEW_COUNT, ObjectMesh, render_views, sample_viewpoints
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import Executor, parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress

ObjectSampler = Callable[[np.random.Generator], ObjectMesh]


def simulate_shapes(
    directory: Path,
    count: int | None = None,
    seed: int = 0,
    mesh_directory: Path | None = None,
    progress_callback: ProgressCallback = ignore_progress,
    executor: Executor = parallel_map,
) -> BatchReport:
    """Render `count` objects into `directory`: by default each mesh in `mesh_directory`, or 20 built-in objects."""
    if (directory / dataset.RENDERINGS_DIRECTORY).exists():
        raise ScanmendError(f"{directory} already contains rendered objects. Choose another output directory.")
    jobs = list(
        enumerate(
            (
                _list_mesh_samplers(mesh_directory, count, seed)
                if mesh_directory
                else _list_built_in_samplers(count or 20)
            ).items()
        )
    )

    def save_object(job: tuple[int, tuple[str, ObjectSampler]]) -> None:
        index, (name, sample_object) = job
        rng = np.random.default_rng([seed, index])
        save_shape(directory, f"{dataset.RENDERINGS_DIRECTORY}/{name}", sample_object(rng), rng)

    return BatchReport("Rendered", "object").count_results(progress_callback(executor(save_object, jobs), len(jobs)))


def _list_built_in_samplers(count: int) -> dict[str, ObjectSampler]:
    families = [FAMILIES[index % len(FAMILIES)] for index in range(count)]
    return {
        f"{family}/{family}-{index:04d}": partial(create_built_in_object, family)
        for index, family in enumerate(families)
    }


def _list_mesh_samplers(directory: Path, count: int | None, seed: int) -> dict[str, ObjectSampler]:
    """Return a sampler for each item name. Meshes are shuffled, and repeated with a suffix to reach `count`."""
    paths, stem_counts, samplers = find_meshes(directory), Counter[str](), {}
    for index in np.resize(np.random.default_rng(seed).permutation(len(paths)), count or len(paths)):
        path = paths[index]
        stem_counts[path.stem.lower()] += 1
        name = path.stem + (f"~{stem_counts[path.stem.lower()]}" if stem_counts[path.stem.lower()] > 1 else "")
        samplers[f"{path.absolute().parent.name}/{name}"] = partial(
            lambda path, _: ObjectMesh.from_mesh(*read_mesh(path)), path
        )
    return dict(samplers)


def save_shape(project_directory: Path, name: str, mesh: ObjectMesh, rng: np.random.Generator) -> None:
    """Write the views, the voxel grid and the approved labels of `mesh` as the item `name` of `project_directory`."""
    viewpoints, item_directory = sample_viewpoints(VIEW_COUNT, rng), project_directory / name
    projections = dataset.compute_nominal_intrinsics(
        dataset.IMAGE_SIZE, dataset.IMAGE_SIZE
    ) @ dataset.compute_metadata_poses(viewpoints)
    filenames = [f"{index:02d}.png" for index in range(VIEW_COUNT)]
    for filename, image in zip(filenames, render_views(mesh, projections, dataset.IMAGE_SIZE, rng), strict=True):
        write_png(item_directory / dataset.IMAGES_DIRECTORY / filename, image)
    for filename, lines in (
        (dataset.METADATA_FILENAME, [" ".join(map(repr, row)) for row in viewpoints.tolist()]),
        ("renderings.txt", filenames),
    ):
        write_bytes(item_directory / dataset.IMAGES_DIRECTORY / filename, "\n".join([*lines, ""]).encode(), sync=False)
    occupancy, grid_bounds = voxelise_mesh(mesh.triangles)
    write_bytes(
        dataset.get_ground_truth_directory(item_directory) / "model.binvox",
        encode_binvox(occupancy, grid_bounds),
        sync=False,
    )
    values, metadata = create_voxel_layer(occupancy, grid_bounds, "synthetic", "approved")
    labels = Labels(
        read_image_set(item_directory).shape,
        compute_fingerprint(
            [item_directory / dataset.IMAGES_DIRECTORY / filename for filename in filenames], is_image_set=True
        ),
        {VOXELS.name: values},
        {VOXELS.name: metadata},
    )
    add_labels(LabelStore.from_directory(project_directory), f"{name}/{IMAGE_SET_KEY}", labels)
