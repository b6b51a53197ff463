import sys

import numpy as np
import pytest
from figurine import (
    BOX,
    INTRINSICS,
    compute_max_error,
    create_figurine,
    create_poses,
    render_masks,
    write_white_photos,
)

from scanmend import read_image_set
from scanmend.app.core.photo_camera import PhotoCamera
from scanmend.app.photogrammetry import camera_estimation, silhouette_recovery
from scanmend.app.photogrammetry.camera_estimate import CameraEstimate, EstimationMethod, Rejection
from scanmend.app.photogrammetry.camera_recovery import Reconstruction
from scanmend.app.photogrammetry.feature_verification import verify_reconstruction
from scanmend.app.photogrammetry.preprocessing import ensure_cameras
from scanmend.app.utils.progress import ignore_progress


@pytest.fixture(autouse=True)
def hide_pycolmap(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycolmap", None)


def test_ensure_cameras_recovers_hand_held_path_from_silhouettes(tmp_path):
    poses = create_poses(16, 0.1)
    masks = [*render_masks(create_figurine(), poses), render_masks(BOX, poses[:1])[0]]
    images = ensure_cameras(read_image_set(write_white_photos(tmp_path / "figurine", masks)))
    indices = list(images.active_indices)
    assert len(indices) >= 14 and 16 not in indices
    assert compute_max_error([images.photos[index].camera.pose for index in indices], poses[indices]) < 3
    assert images.camera_warnings == ()
    dropped_names = {photo.name for photo in images.photos if photo.camera is None}
    assert all(any(note.startswith("dropped") and name in note for note in images.notes) for name in dropped_names)


def test_exports_warn_of_symmetric_object(tmp_path, cli):
    directory = write_white_photos(tmp_path / "box", render_masks(BOX, create_poses(10)))
    output = cli("export", directory, "--format", "colmap", "--out", tmp_path / "sparse")
    assert "symmetric" in output.out and "requires pycolmap" in output.out
    assert (tmp_path / "sparse/images.txt").read_text().startswith("# WARNING: cameras:")
    cli("predict", directory, "--task", "voxels", "--model", "hull", "--out", tmp_path / "grids")
    assert "symmetric" in (tmp_path / "grids/box.cameras.unverified.txt").read_text()


def test_ensure_cameras_rejects_unrelated_silhouettes(tmp_path):
    masks = render_masks(create_figurine(), create_poses(8, 0.5))
    images = ensure_cameras(read_image_set(write_white_photos(tmp_path / "figurine", masks)))
    assert not images.has_cameras
    assert "NOT RECOVERED" in images.camera_warnings[0]


def test_ensure_cameras_warns_if_few_features_fold_symmetric_object(tmp_path, monkeypatch):
    poses = create_poses(10)
    cameras = {index: PhotoCamera(INTRINSICS, poses[index % 5], (320, 320)) for index in range(10)}
    reconstruction = Reconstruction(cameras, dict.fromkeys(cameras, 80), 10, 300)
    monkeypatch.setattr(camera_estimation, "reconstruct_from_features", lambda *_, **__: reconstruction)
    images = ensure_cameras(read_image_set(write_white_photos(tmp_path / "box", render_masks(BOX * 0.9, poses))))
    assert "few features, but NOT VERIFIED, as the object is symmetric" in images.camera_warnings[0]


def test_ensure_cameras_warns_if_silhouettes_cannot_confirm_plain_object(tmp_path, monkeypatch):
    poses = create_poses(10)
    cameras = {index: PhotoCamera(INTRINSICS, poses[index % 5], (320, 320)) for index in range(10)}
    reconstruction = Reconstruction(cameras, dict.fromkeys(cameras, 200), 10, 300)
    failure = CameraEstimate(EstimationMethod.SILHOUETTES, rejection=Rejection.INCONSISTENT)
    monkeypatch.setattr(camera_estimation, "reconstruct_from_features", lambda *_, **__: reconstruction)
    monkeypatch.setattr(silhouette_recovery, "recover_from_silhouettes", lambda *_: failure)
    images = ensure_cameras(read_image_set(write_white_photos(tmp_path / "box", render_masks(BOX * 0.8, poses))))
    assert "few features, but NOT VERIFIED, as the silhouettes do not determine" in images.camera_warnings[0]


def test_verify_reconstruction_corrects_or_rejects_wrong_cameras(tmp_path):
    poses = create_poses(14, 0.1)
    masks = render_masks(create_figurine(), poses)
    photos = read_image_set(write_white_photos(tmp_path / "figurine", masks)).photos

    def verify_poses(pose_indices):
        cameras = {
            index: PhotoCamera(INTRINSICS, poses[source], (320, 320)) for index, source in enumerate(pose_indices)
        }
        reconstruction = Reconstruction(cameras, dict.fromkeys(cameras, 500), len(photos), 1000)
        return verify_reconstruction(photos, masks, reconstruction, ignore_progress)

    estimate = verify_poses([6, *range(1, 13)])
    assert (estimate.rejection, sorted(estimate.placed_indices)) == (None, [0, 13])
    assert compute_max_error([estimate.cameras[index].pose for index in range(14)], poses) < 3
    assert verify_poses(np.arange(14) % 7).rejection is Rejection.INCONSISTENT
