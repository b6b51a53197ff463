"""Score and time the voxel models on rendered meshes and on real photos: `voxels SHAPES DATA [SECTION...]`.

The sections are calibrated, uncalibrated, photos and speed.
"""

import sys
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from scanmend import ImageSet, Project, evaluate, load_model, read_image_set
from scanmend.app.core.voxelisation import voxelise_mesh
from scanmend.app.io.meshes.triangles import find_meshes, read_mesh
from scanmend.app.models.model_card import ModelCard
from scanmend.app.models.network_model import build_network, wrap_network
from scanmend.app.simulation.objects.image_sets import simulate_shapes
from scanmend.app.tasks.voxels.metrics import score_voxels
from scanmend.app.tasks.voxels.networks import R2N2_FAMILY
from scanmend.app.tasks.voxels.prediction import VoxelPrediction
from scanmend.app.tasks.voxels.rendering import render_silhouettes
from scanmend.benchmarks.masks import compute_iou
from scanmend.benchmarks.sections import select_sections
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.benchmarks.timing import measure_seconds

VIEW_COUNTS = (1, 3, 5, 20)


@dataclass(frozen=True)
class Directories:
    """The test meshes, the image sets that were rendered from them, and the real image sets."""

    meshes: Path
    rendered_sets: Path
    real_sets: Path


def remove_cameras(image_set: ImageSet) -> ImageSet:
    """Return `image_set` with no camera on any photo."""
    photos = tuple(replace(photo, camera=None) for photo in image_set.photos)
    return replace(image_set, photos=photos, is_centred=False)


def benchmark_calibrated(directories: Directories) -> None:
    """Print each model's mean IoU by the number of views, with known cameras."""
    print_header("Objects", "Model", *(f"{count} views" for count in VIEW_COUNTS))
    for title, directory in (
        ("Test meshes", directories.rendered_sets),
        ("ShapeNet", directories.real_sets / "shapenet"),
    ):
        for model in map(load_model, ("voxels", "hull", "3d-r2n2")):
            ious = (evaluate(Project(directory, views=count), model).mean["iou"] for count in VIEW_COUNTS)
            print_row(title, model.name, *ious)


def benchmark_uncalibrated(directories: Directories) -> None:
    """Print the mean IoU with no cameras. The ground truth is the mesh, voxelised at the first view's azimuth."""
    mesh_paths = {path.stem: path for path in find_meshes(directories.meshes)}
    model = load_model("voxels")
    ious = []
    for item in Project(directories.rendered_sets).image_sets:
        image_set = read_image_set(item.path)
        vertices, faces = read_mesh(mesh_paths[item.stem.partition("~")[0]])
        assert image_set.photos[0].camera
        x, _, z = -image_set.photos[0].camera.pose[2, :3]
        truth = voxelise_mesh(Rotation.from_euler("y", -np.arctan2(x, z)).apply(vertices)[faces])[0]
        predictions = (model.predict(remove_cameras(image_set).but(views=count)) for count in VIEW_COUNTS)
        ious.append(
            [score_voxels(truth, prediction.probability, prediction.threshold)["iou"] for prediction in predictions]
        )
    print_header("Objects", "Model", *(f"{count} views" for count in VIEW_COUNTS))
    print_row("Test meshes, no cameras", model.name, *np.mean(ious, axis=0))


def benchmark_photos(directories: Directories) -> None:
    """Hold out every fourth photo, and print the mean IoU of its mask with the silhouette of the 64³ prediction."""
    print_header("Photos", "voxels", "hull")
    for name in ("bird", "dino-ring", "turntable"):
        image_set = read_image_set(directories.real_sets / name).but(resolution=64, turntable=name == "turntable")
        input_indices = tuple(index for index in image_set.active_indices if index % 4 != 3)
        image_set = replace(image_set, active_indices=input_indices)
        mean_ious = []
        for model in map(load_model, ("voxels", "hull")):
            prediction = model.predict(image_set)
            assert isinstance(prediction, VoxelPrediction)
            silhouettes = render_silhouettes(image_set, prediction.values, prediction.cube, dict(prediction.cameras))
            ious = [
                compute_iou(silhouette, image_set.get_mask(index) > 127)
                for index, silhouette in silhouettes.items()
                if index not in input_indices
            ]
            mean_ious.append(np.mean(ious))
        print_row(name, *mean_ious)


def benchmark_speed(directories: Directories) -> None:
    """Print the prediction time on one core beside that of a full-size 3D-R2N2, from images in memory."""
    torch.set_num_threads(1)
    card = ModelCard("voxels", 0.4, architecture={"family": R2N2_FAMILY})
    bundled_model, r2n2_model = load_model("voxels"), wrap_network("", "", card, build_network(card))
    image_set = read_image_set(Project(directories.rendered_sets).image_sets[0].path)
    print_header("Job", "voxels, ms", "Full 3D-R2N2, ms", "Times faster")
    for count in (1, 24):
        seconds, r2n2_seconds = (
            measure_seconds(partial(model.predict, image_set.but(views=count)), 7)
            for model in (bundled_model, r2n2_model)
        )
        print_row(f"{count} views", round(1000 * seconds), round(1000 * r2n2_seconds), f"{r2n2_seconds / seconds:.1f}")
    photo_directory = directories.real_sets / "turntable"
    seconds = measure_seconds(lambda: bundled_model.predict(read_image_set(photo_directory).but(views=5)), 3)
    print_row("5 photos with no cameras, reading and masks included", round(1000 * seconds), "", "")


_SECTIONS = {
    "calibrated": benchmark_calibrated,
    "uncalibrated": benchmark_uncalibrated,
    "photos": benchmark_photos,
    "speed": benchmark_speed,
}


def main(shape_directory: Path, data_directory: Path, *section_names: str) -> None:
    """Render the test meshes that the sections in `section_names` need, and run those sections, by default all."""
    sections = select_sections(_SECTIONS, section_names)
    needs_all_meshes = benchmark_calibrated in sections or benchmark_uncalibrated in sections
    with tempfile.TemporaryDirectory() as directory:
        directories = Directories(shape_directory / "test", Path(directory), data_directory / "image-sets")
        simulate_shapes(directories.rendered_sets, None if needs_all_meshes else 1, 1, directories.meshes)
        for run_section in sections:
            run_section(directories)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
