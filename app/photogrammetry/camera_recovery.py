"""Estimate an image set's cameras by structure from motion, with COLMAP."""

import importlib.util
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from scanmend.app.core.photo import Photo
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.io.cameras.camera_models import create_camera
from scanmend.app.photogrammetry.camera_cache import load_or_compute
from scanmend.app.utils.parallel import get_cpu_count, parallel_map_strict
from scanmend.app.utils.progress import ProgressCallback, call_cancellable, name_stage

MIN_RECOVERY_PHOTO_COUNT = 6
DEFAULT_FOCAL_RATIO = 1.0
"""Initial focal length as a multiple of the image diagonal, if EXIF has none."""
_FEATURE_IMAGE_SIZE = 1024
"""Longer side, in pixels, at which features are detected. A larger size is slower and barely more accurate."""
_FAST_SIFT_OPTIONS = {"max_num_features": 2500, "first_octave": 0, "peak_threshold": 0.0015}
"""COLMAP's default peak threshold suits buildings, and detects few features on one smooth object."""
_AFFINE_SIFT_OPTIONS = {
    "max_num_features": 4500,
    "first_octave": -1,
    "peak_threshold": 0.002,
    "estimate_affine_shape": True,
    "domain_size_pooling": True,
    "dsp_num_scales": 3,
    "dsp_min_scale": 0.7,
    "dsp_max_scale": 2.0,
}
"""Five times slower, but these features match across 40°. They are the fallback if too few images register."""
_SUFFICIENT_REGISTERED_FRACTION = 0.9
"""Fraction of the images that must register for the remaining configurations to be skipped."""
_MIN_MATCH_COUNT = 12
_RANSAC_OPTIONS = {"random_seed": 0, "max_error": 3, "max_num_trials": 3000}
_MAPPER_OPTIONS = {
    "init_min_num_inliers": 60,
    "abs_pose_min_num_inliers": 15,
    "abs_pose_min_inlier_ratio": 0.2,
    "abs_pose_max_error": 8,
}
_GAMMA_TABLE = (255 * np.linspace(0, 1, 256) ** 0.6).astype(np.uint8)
_MAPPING_TIMEOUT_PER_IMAGE = 3
"""In seconds. Mapping can run for minutes when the matches are wrong, and is not repeated after a timeout."""
_MAX_EXHAUSTIVE_IMAGE_COUNT = 60
"""Larger sets use sequential matching, in the order of the file names."""
_DATABASE_NAME = "features.db"

_CameraRecord = dict[str, Any]
"""The `parameters`, `pose`, `size` and `point_count` of one image's camera, as JSON."""


class Reconstruction(NamedTuple):
    """COLMAP's largest model. Its world has an arbitrary origin, axes and scale."""

    cameras: dict[int, PhotoCamera]
    """At the working resolution, by image index."""
    point_counts: dict[int, int]
    """The 3D points that each registered image observes."""
    photo_count: int
    keypoint_count: float
    """The mean over all images."""

    @property
    def is_complete(self) -> bool:
        """Whether nearly all images are registered."""
        return len(self.cameras) >= _SUFFICIENT_REGISTERED_FRACTION * self.photo_count

    @property
    def median_point_count(self) -> float:
        """The median of `point_counts`, or 0 unless more than half of the images are registered."""
        return float(np.median([*self.point_counts.values()])) if 2 * len(self.cameras) > self.photo_count else 0


def is_colmap_installed() -> bool:
    """Return whether pycolmap can be imported. It has no build for Linux on ARM."""
    return importlib.util.find_spec("pycolmap") is not None


def reconstruct_from_features(
    photos: Sequence[Photo], pixel_digest: str, progress_callback: ProgressCallback, *, is_affine: bool
) -> Reconstruction:
    """Run COLMAP on `photos`, with the slow features if `is_affine`. The result is cached under `pixel_digest`."""
    if not is_colmap_installed():
        return Reconstruction({}, {}, len(photos), 0)
    content = load_or_compute(
        f"{'affine' if is_affine else 'fast'}-{pixel_digest}",
        partial(_run_structure_from_motion, photos, progress_callback, is_affine=is_affine),
    )
    cameras, point_counts = {}, {}
    for key, record in content["cameras"].items():
        camera = create_camera(record["parameters"], np.array(record["pose"]), record["size"])
        cameras[int(key)] = camera.resize_intrinsics(photos[int(key)].size)
        point_counts[int(key)] = record["point_count"]
    return Reconstruction(cameras, point_counts, len(photos), content["keypoint_count"])


def _get_feature_image_size(photo: Photo) -> tuple[int, int]:
    """Return the (width, height) at which the features of `photo` are detected."""
    factor = min(_FEATURE_IMAGE_SIZE / max(photo.full_size), 1)
    return round(photo.full_size[0] * factor), round(photo.full_size[1] * factor)


def _run_structure_from_motion(
    photos: Sequence[Photo], progress_callback: ProgressCallback, *, is_affine: bool
) -> dict[str, Any]:
    """Return the `keypoint_count`, and the `cameras` of the largest model, keyed by image index as a string."""
    import pycolmap

    def write_grey_image(index: int) -> None:
        # The maximum channel preserves the texture of a saturated colour, which luma would darken.
        red, green, blue, _ = cv2.split(photos[index].read_pixels(_get_feature_image_size(photos[index])))
        grey = cv2.LUT(np.maximum(np.maximum(red, green), blue), _GAMMA_TABLE)
        (work_directory / f"{index:04d}.pgm").write_bytes(cv2.imencode(".pgm", grey)[1].tobytes())

    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
    token = pycolmap.CancellationToken()
    records: dict[str, _CameraRecord] = {}
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        track_reading = name_stage(progress_callback, "Reading the photos")
        list(track_reading(parallel_map_strict(write_grey_image, range(len(photos))), len(photos)))
        sift_options = _AFFINE_SIFT_OPTIONS if is_affine else _FAST_SIFT_OPTIONS
        call_cancellable(
            partial(_match_features, photos, work_directory, sift_options, token),
            token.cancel,
            name_stage(progress_callback, "Matching finer features" if is_affine else "Matching features"),
        )
        with pycolmap.Database.open(work_directory / _DATABASE_NAME) as database:
            keypoint_count = database.num_keypoints() / len(photos)
        # With a long focal length, distortion can diverge on the first images and block all others.
        deadline = time.monotonic() + _MAPPING_TIMEOUT_PER_IMAGE * len(photos)
        for distorted in (True, False):
            run_mapping = partial(_run_mapping, len(photos), work_directory, token, distorted=distorted)
            models = call_cancellable(
                run_mapping, token.cancel, name_stage(progress_callback, "Registering the photos")
            )
            for model in models.values():
                images = [image for image in model.images.values() if image.has_pose]
                if len(images) > len(records):
                    records = {str(int(Path(image.name).stem)): _serialise_camera(image) for image in images}
            if len(records) >= _SUFFICIENT_REGISTERED_FRACTION * len(photos) or time.monotonic() > deadline:
                break
    return {"cameras": records, "keypoint_count": keypoint_count}


def _match_features(photos: Sequence[Photo], work_directory: Path, sift_options: dict[str, Any], token: Any) -> None:
    """Extract and match SIFT features, into a new database in `work_directory`."""
    import pycolmap

    database = work_directory / _DATABASE_NAME
    common_options = {"device": pycolmap.Device.cpu, "cancellation_token": token}
    database.unlink(missing_ok=True)
    extraction = pycolmap.FeatureExtractionOptions(num_threads=get_cpu_count(), sift=sift_options)

    names_by_lens = defaultdict(list)
    for index, photo in enumerate(photos):
        names_by_lens[photo.read_lens(), _get_feature_image_size(photo)].append(f"{index:04d}.pgm")
    for ((_, focal), (width, height)), names in names_by_lens.items():
        initial_parameters = f"{(focal or DEFAULT_FOCAL_RATIO) * math.hypot(width, height)},{width / 2},{height / 2},0"
        reader = pycolmap.ImageReaderOptions(camera_model="SIMPLE_RADIAL", camera_params=initial_parameters)
        pycolmap.extract_features(
            database, work_directory, names, pycolmap.CameraMode.SINGLE, reader, extraction, **common_options
        )

    match = pycolmap.match_exhaustive if len(photos) <= _MAX_EXHAUSTIVE_IMAGE_COUNT else pycolmap.match_sequential
    # On a turntable the background is static, and its matches would imply a static camera.
    verification_options = pycolmap.TwoViewGeometryOptions(
        filter_stationary_matches=True,
        min_num_inliers=_MIN_MATCH_COUNT,
        ransac=_RANSAC_OPTIONS,
    )
    match(
        database,
        pycolmap.FeatureMatchingOptions(num_threads=get_cpu_count()),
        verification_options=verification_options,
        **common_options,
    )


def _run_mapping(image_count: int, work_directory: Path, token: Any, *, distorted: bool) -> dict[int, Any]:
    """Return COLMAP's reconstructions of `image_count` matched images. Radial distortion is refined if `distorted`."""
    import pycolmap

    mapping = pycolmap.IncrementalPipelineOptions(
        random_seed=0,
        num_threads=get_cpu_count(),
        extract_colors=False,
        min_model_size=3,
        max_num_models=5,
        max_runtime_seconds=_MAPPING_TIMEOUT_PER_IMAGE * image_count,
        ba_refine_extra_params=distorted,
        min_num_matches=_MIN_MATCH_COUNT,
        mapper=_MAPPER_OPTIONS,
        triangulation={"ignore_two_view_tracks": False},
    )
    return pycolmap.incremental_mapping(
        work_directory / _DATABASE_NAME, work_directory, work_directory, mapping, cancellation_token=token
    )


def _serialise_camera(image: Any) -> _CameraRecord:
    camera = image.camera
    return {
        "parameters": dict(zip(("f", "cx", "cy", "k1"), camera.params.tolist(), strict=True)),
        "pose": image.cam_from_world().matrix().tolist(),
        "size": (camera.width, camera.height),
        "point_count": image.num_points3D,
    }
