import numpy as np
import pytest
import trimesh
from figurine import BOX, INTRINSICS, compute_max_error, create_poses, write_painted_photos

from scanmend import read_image_set
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.photogrammetry.camera_estimate import Rejection
from scanmend.app.photogrammetry.camera_recovery import Reconstruction
from scanmend.app.photogrammetry.feature_verification import verify_reconstruction
from scanmend.app.utils.progress import ignore_progress

_TRIANGLES = trimesh.Trimesh(**trimesh.triangles.to_kwargs(0.8 * BOX)).subdivide().subdivide().triangles
_POSES = create_poses(14, 0.1)[np.random.default_rng(0).permutation(14)]


def place_last_photo(directory, colours):
    photos = read_image_set(write_painted_photos(directory, _TRIANGLES, _POSES, colours)).photos
    cameras = {index: PhotoCamera(INTRINSICS, pose, (320, 320)) for index, pose in enumerate(_POSES[:-1])}
    reconstruction = Reconstruction(cameras, dict.fromkeys(cameras, 500), len(photos), 1000)
    return verify_reconstruction(photos, [photo.mask for photo in photos], reconstruction, ignore_progress)


def test_verify_reconstruction_places_symmetric_object_by_colour(tmp_path):
    estimate = place_last_photo(tmp_path / "box", 140 + 380 * _TRIANGLES.mean(axis=1))
    assert estimate.placed_indices == (13,)
    assert compute_max_error([estimate.cameras[index].pose for index in range(14)], _POSES) < 3


@pytest.mark.parametrize("colour", [(255, 255, 255), (200, 120, 40)])
def test_verify_reconstruction_drops_photo_of_symmetric_object_in_one_colour(tmp_path, colour):
    shading = np.linspace(0.4, 1, len(_TRIANGLES))
    estimate = place_last_photo(tmp_path / "box", np.outer(shading, colour))
    assert estimate.photo_rejections == {13: Rejection.AMBIGUOUS}
