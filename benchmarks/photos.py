"""Score meshes that are reconstructed from photos: `photos DATA MESHES [SECTION...]`.

MESHES contains the test shapes. The sections are real, textureless, silhouettes, click, concave and large.
"""

import os
import resource
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import open3d as o3d
import trimesh
from scipy import ndimage
from scipy.spatial.transform import Rotation

from scanmend import ImageSet, load_model, read_image_set
from scanmend.app.core.voxel_grid import compute_voxel_centres
from scanmend.app.core.voxel_surface import extract_isosurface
from scanmend.app.io.cameras.middlebury import encode_middlebury
from scanmend.app.io.meshes.triangles import find_meshes, read_mesh
from scanmend.app.io.sam_weights import load_sam
from scanmend.app.photogrammetry.mosaic_segmenter import MosaicSegmenter
from scanmend.app.photogrammetry.preprocessing import ensure_cameras
from scanmend.app.simulation.objects.object_mesh import ObjectMesh
from scanmend.app.tasks.voxels.meshing import build_coloured_mesh
from scanmend.benchmarks import textureless
from scanmend.benchmarks.command_line import run_scanmend
from scanmend.benchmarks.masks import compute_iou, find_innermost_pixel
from scanmend.benchmarks.sections import select_sections
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.benchmarks.timing import measure_seconds
from scanmend.inference.geometry.rasteriser import render_faces
from scanmend.inference.sam.prompt import Prompt
from scanmend.inference.silhouettes.adjustment import compute_rotation_errors
from scanmend.inference.stereo import fusion
from scanmend.inference.voxels.views import GridBounds, make_orbit_cameras

VIEW_COUNT = 24
HULL_RESOLUTION = 256
_CONCAVE_KEYWORDS = "mug bowl cup sink basin bathtub planter tray urn jar chalice shoe sofa"
_MAX_CONCAVE_MESH_COUNT = 20
_TEXTURELESS_SET_COUNT = 16
_TUNING_MESH_NAMES = """sweethome3d-dog quaternius-horse quaternius-mike quaternius-bathroom-toilet quaternius-frog
    sweethome3d-woman-shoes sweethome3d-antiquechair kenney-boat-fishing-small sweethome3d-rock1 ycb-pear kenney-mug
    sweethome3d-reflex-camera basemesh-product-box basemesh-ceramic-urn sweethome3d-table3 basemesh-brick ycb-apple
    basemesh-gladius-01"""
"""The thresholds of the silhouette search were chosen on these, so they are not scored."""
_TUNING_SET_COUNT = 26
"""Nor are the first sets of the random sample, which were used to tighten the verification."""
_MAX_MEDIAN_ERROR, _MAX_PHOTO_ERROR = 2, 10
"""In degrees. Cameras with a larger error are wrong."""
_OBJECT_BGR = (90, 190, 255)
_BACKGROUND_BGRA = (170, 120, 90, 0)


def copy_image_set(source_directory: Path, target_directory: Path, *excluded_patterns: str) -> ImageSet:
    """Copy an image set without its masks and the files that match `excluded_patterns`, and read the copy."""
    ignore = shutil.ignore_patterns("masks", *excluded_patterns)
    shutil.copytree(source_directory, target_directory, ignore=ignore, copy_function=shutil.copyfile)
    return read_image_set(target_directory)


def compute_rotation_error(estimate: ImageSet, truth: ImageSet) -> float:
    """Return the median relative rotation error in degrees, over the pairs of photos that have cameras in both sets."""
    rotations = [
        (photo.camera.pose[:, :3], true_photo.camera.pose[:, :3])
        for photo, true_photo in zip(estimate.photos, truth.photos, strict=True)
        if photo.camera and true_photo.camera
    ]
    errors = [
        Rotation.from_matrix(first @ second.T @ true_second @ true_first.T).magnitude()
        for (first, true_first), (second, true_second) in combinations(rotations, 2)
    ]
    return float(np.degrees(np.median(errors))) if errors else np.nan


def compute_silhouette_iou(image_set: ImageSet, truth: ImageSet) -> float:
    """Mesh `image_set`, and return the mean IoU of the mesh's silhouettes with the masks of `truth`."""
    mesh = build_coloured_mesh(image_set, load_model("voxels"))
    ious = [
        compute_iou(
            render_faces(mesh.vertices[mesh.faces], photo.camera.projection, photo.size[::-1])[0] >= 0,
            photo.undistort_image(true_photo.mask) > 127,
        )
        for photo, true_photo in zip(image_set.photos, truth.photos, strict=True)
        if photo.camera
    ]
    return float(np.mean(ious))


def benchmark_camera_recovery(data_directory: Path, temporary_directory: Path) -> None:
    """Print the accuracy of cameras recovered from real photos, and of the mesh that they give."""
    print_header("Set", "Cameras", "Rotation error, degrees", "Seconds")
    recovered_sets = {}
    for name in ("bird", "dino-ring", "turntable"):
        source_directory = data_directory / "image-sets" / name
        uncalibrated = copy_image_set(source_directory, temporary_directory / name, "*.txt")
        seconds = measure_seconds(partial(ensure_cameras, uncalibrated))
        recovered_sets[name] = recovered = ensure_cameras(uncalibrated)
        registered = f"{sum(photo.camera is not None for photo in recovered.photos)} of {len(recovered.photos)}"
        print_row(name, registered, compute_rotation_error(recovered, read_image_set(source_directory)), seconds)
    truth = read_image_set(data_directory / "image-sets/bird")
    calibrated = copy_image_set(data_directory / "image-sets/bird", temporary_directory / "calibrated")
    print_header("bird, with no masks", "Silhouette IoU of the mesh")
    print_row("given cameras", compute_silhouette_iou(calibrated, truth))
    print_row("recovered cameras", compute_silhouette_iou(recovered_sets["bird"], truth))


def benchmark_textureless_objects(mesh_directory: Path, temporary_directory: Path) -> None:
    """Count the sets of white objects whose cameras are right, refused with a reason, or wrong without a warning."""
    paths = [path for path in sorted(find_meshes(mesh_directory)) if path.stem not in _TUNING_MESH_NAMES.split()]
    outcomes = Counter(dict.fromkeys(("right", "refused", "silently wrong"), 0))
    print_header("Mesh", "Path", "Cameras", "Median error, degrees", "Largest", "Outcome", "Warning")
    path_indices = np.random.default_rng(0).permutation(len(paths))
    for set_index in range(_TUNING_SET_COUNT, _TUNING_SET_COUNT + _TEXTURELESS_SET_COUNT):
        path, rng = paths[path_indices[set_index]], np.random.default_rng(set_index)
        camera_path = textureless.CAMERA_PATHS[set_index % len(textureless.CAMERA_PATHS)]
        intrinsics, poses = textureless.sample_cameras(camera_path, rng)
        triangles, directory = ObjectMesh.from_mesh(*read_mesh(path)).triangles, temporary_directory / path.stem
        directory.mkdir()
        for index, image in enumerate(textureless.render_white_photos(triangles, intrinsics @ poses, rng)):
            cv2.imwrite(str(directory / f"{index:02d}.jpg"), image)
        image_set = ensure_cameras(read_image_set(directory))
        estimates = {index: photo.camera.pose for index, photo in enumerate(image_set.photos) if photo.camera}
        errors = np.array([np.nan])
        if estimates:
            errors = compute_rotation_errors(np.stack(list(estimates.values())), poses[list(estimates)])
        is_right = np.median(errors) < _MAX_MEDIAN_ERROR and errors.max() < _MAX_PHOTO_ERROR
        outcome = "refused" if image_set.camera_warnings else "right" if is_right else "silently wrong"
        outcomes[outcome] += 1
        warning = " ".join(image_set.camera_warnings)
        print_row(
            path.stem, camera_path, len(estimates), float(np.median(errors)), float(errors.max()), outcome, warning
        )
    print_header(*outcomes)
    print_row(*outcomes.values())


def benchmark_silhouettes(mesh_directory: Path, temporary_directory: Path) -> None:
    """Run `benchmark_textureless_objects` as if pycolmap were not installed."""
    with patch("scanmend.app.photogrammetry.camera_recovery.is_colmap_installed", return_value=False):
        benchmark_textureless_objects(mesh_directory, temporary_directory)


def benchmark_click(data_directory: Path, temporary_directory: Path) -> None:
    """Print the IoU of the masks that one click on the first photo gives, and of their mesh's silhouettes."""
    truth = read_image_set(data_directory / "image-sets/bird")
    image_set = copy_image_set(data_directory / "image-sets/bird", temporary_directory / "calibrated")
    load_sam()
    segmenter = MosaicSegmenter(image_set)
    _, click = find_innermost_pixel(truth.get_mask(0) > 127)
    first_mask = image_set.get_tile(segmenter.predict_mask(Prompt((click,))), 0)
    image_set = replace(image_set, corrected_masks=segmenter.propagate_mask(0, first_mask))
    ious = [
        compute_iou(image_set.get_mask(index) > 127, truth.get_mask(index) > 127) for index in image_set.active_indices
    ]
    print_header("bird, from one click", "IoU")
    print_row("masks", float(np.mean(ious)))
    print_row("the mesh's silhouette", compute_silhouette_iou(image_set, truth))


def render_photos(triangles: np.ndarray, directory: Path, size: tuple[int, int], suffix: str) -> np.ndarray:
    """Render N x 3 x 3 `triangles` with a solid noise texture, and return the `VIEW_COUNT` x 3 x 4 projections.

    `size` is (width, height). With the `suffix` ".png", the images have alpha masks and elevations from -20° to 70°;
    otherwise they have a plain background and elevations of 25° and 45°.
    """
    width, height = size
    has_alpha = suffix == ".png"
    rng = np.random.default_rng(0)
    octaves = [rng.random((resolution,) * 3) for resolution in (24, 64, 160)]
    intrinsics = np.array([[2.2 * height, 0, width / 2], [0, 2.2 * height, height / 2], [0, 0, 1]])
    azimuths = np.arange(VIEW_COUNT) * 2 * np.pi / VIEW_COUNT
    elevations = np.radians(np.resize([-20, 10, 40, 70] if has_alpha else [25, 45], VIEW_COUNT))
    projections = intrinsics @ make_orbit_cameras(azimuths, elevations, np.full(VIEW_COUNT, 2.2))
    normals = trimesh.triangles.cross(triangles)
    shading = 0.55 + 0.45 * np.abs(normals @ (0.3, 0.9, 0.3)) / (np.linalg.norm(normals, axis=1) + 1e-20)
    directory.mkdir()
    for index, projection in enumerate(projections):
        face_indices, inverse_depth = render_faces(triangles, projection, (height, width))
        rows, columns = np.nonzero(face_indices >= 0)
        homogeneous_pixels = np.stack([columns, rows, np.ones(len(rows))]) / inverse_depth[rows, columns]
        points = np.linalg.solve(projection[:, :3], homogeneous_pixels - projection[:, 3:]) + 0.5
        samples = (ndimage.map_coordinates(octave, points * (len(octave) - 1), order=1) for octave in octaves)
        albedo = 1.8 * (sum(samples) / len(octaves)) - 0.25
        image = np.full((height, width, 4), _BACKGROUND_BGRA, np.uint8)
        image[rows, columns, :3] = (albedo * shading[face_indices[rows, columns]])[:, None].clip(0.1, 1) * _OBJECT_BGR
        image[rows, columns, 3] = 255
        image[..., :3] = (image[..., :3] + 2 * rng.standard_normal((height, width, 1), np.float32)).clip(0, 255)
        cv2.imwrite(str(directory / f"{index:02d}{suffix}"), image if has_alpha else image[..., :3])
    return projections


def compute_surface_error(true_triangles: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> float:
    """Return the mean distance from a mesh to the N x 3 x 3 `true_triangles`, in thousandths of their diagonal."""
    scene = o3d.t.geometry.RaycastingScene()
    true_faces = np.arange(true_triangles.size // 3, dtype=np.uint32).reshape(-1, 3)
    scene.add_triangles(true_triangles.reshape(-1, 3).astype(np.float32), true_faces)
    samples = trimesh.sample.sample_surface(trimesh.Trimesh(vertices, faces, process=False), 30_000, seed=0)[0]
    return 1000 * float(scene.compute_distance(np.asarray(samples, np.float32)).numpy().mean())


def find_concave_meshes(mesh_directory: Path) -> list[Path]:
    """Return the meshes in `mesh_directory` whose names suggest a concavity, which a visual hull cannot recover."""
    keywords = _CONCAVE_KEYWORDS.split()
    return [path for path in find_meshes(mesh_directory) if any(keyword in path.stem for keyword in keywords)]


def build_visual_hull(image_set: ImageSet, bounds: GridBounds) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and faces of the visual hull of `image_set` within `bounds`."""
    projections = [
        fusion.make_voxel_projection(photo.camera.projection, bounds, HULL_RESOLUTION)
        for photo in image_set.photos
        if photo.camera
    ]
    field = fusion.compute_hull_field([photo.mask for photo in image_set.photos], projections, HULL_RESOLUTION)
    grid_vertices, faces = extract_isosurface(field)
    return compute_voxel_centres(grid_vertices, bounds, HULL_RESOLUTION), faces


def benchmark_concave_objects(mesh_directory: Path, temporary_directory: Path) -> None:
    """Print the surface error on rendered concave objects, beside that of the visual hull."""
    print_header("Mesh", f"Visual hull at {HULL_RESOLUTION}³", "Scanmend", "Ratio")
    paths, results = find_concave_meshes(mesh_directory), []
    for position in np.linspace(0, len(paths) - 1, min(_MAX_CONCAVE_MESH_COUNT, len(paths))):
        path = paths[round(position)]
        triangles, directory = ObjectMesh.from_mesh(*read_mesh(path)).triangles, temporary_directory / path.stem
        projections = render_photos(triangles, directory, (640, 640), ".png")
        cameras = {f"{index:02d}.png": projection for index, projection in enumerate(projections)}
        (directory / "cameras_par.txt").write_bytes(encode_middlebury(cameras))
        image_set = read_image_set(directory)
        bounds = GridBounds(np.zeros(3), 1.1 * float(np.ptp(triangles, axis=(0, 1)).max()))
        hull_error = compute_surface_error(triangles, *build_visual_hull(image_set, bounds))
        mesh = build_coloured_mesh(image_set, load_model("voxels"))
        error = compute_surface_error(triangles, mesh.vertices, mesh.faces)
        results.append((hull_error, error))
        print_row(path.stem, hull_error, error, error / hull_error)
    hull_error, error = np.mean(results, axis=0).tolist()
    print_row(f"mean of {len(results)}", hull_error, error, error / hull_error)


def benchmark_large_photos(mesh_directory: Path, temporary_directory: Path) -> None:
    """Print the time and memory of `scanmend mesh` on JPEG photos of 12 megapixels, with no cameras and no masks."""
    directory = temporary_directory / "large"
    triangles = ObjectMesh.from_mesh(*read_mesh(find_concave_meshes(mesh_directory)[0])).triangles
    render_photos(triangles, directory, (4000, 3000), ".jpg")
    seconds = measure_seconds(lambda: print(run_scanmend("mesh", directory, "--out", directory.with_suffix(".ply"))))
    print_header("Seconds", "Peak memory, MB")
    print_row(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)


def main(data_directory: Path, mesh_directory: Path, *section_names: str) -> None:
    """Run the sections in `section_names`, by default all, each with an empty cache so that cameras are recovered."""
    sections = {
        "real": partial(benchmark_camera_recovery, data_directory),
        "textureless": partial(benchmark_textureless_objects, mesh_directory),
        "silhouettes": partial(benchmark_silhouettes, mesh_directory),
        "click": partial(benchmark_click, data_directory),
        "concave": partial(benchmark_concave_objects, mesh_directory),
        "large": partial(benchmark_large_photos, mesh_directory),
    }
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    for run_section in select_sections(sections, section_names):
        with tempfile.TemporaryDirectory() as directory:
            os.environ["XDG_CACHE_HOME"] = directory
            run_section(Path(directory))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
