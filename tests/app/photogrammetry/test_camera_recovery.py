import shutil
from dataclasses import replace

import numpy as np
import tray
from objects import create_camera_poses, render_image, write_image_set
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from scanmend import read_image_set
from scanmend.app.tasks.voxels.formats import _undo_exif_orientation


def test_export_colmap_recovers_missing_cameras(tmp_path, cli):
    photos = tray.write_tray_photos(tmp_path / "tray", with_cameras=False)
    Image.new("RGB", (400, 400), "grey").save(photos / "12.png")
    output = cli("export", photos, "--format", "colmap", "--out", tmp_path / "sparse")
    assert "recovered from features" in output.out and "no camera could be found: 12.png" in output.out
    shutil.copytree(tmp_path / "sparse", photos / "sparse")
    recovered = [photo.camera.pose[:, :3] for photo in read_image_set(photos).photos]
    worlds = Rotation.from_matrix(
        [expected[:, :3].T @ estimate for expected, estimate in zip(tray.POSES, recovered, strict=True)]
    )
    assert np.degrees((worlds * worlds.mean().inv()).magnitude()).max() < 1
    assert worlds.mean().apply((0, 1, 0))[1] > 0.99


def test_export_colmap_uses_stored_pixels_of_rotated_photos(tmp_path, cli):
    directory = write_image_set(tmp_path / "thing", create_camera_poses(3))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for index, pose in enumerate(create_camera_poses(3)):
        Image.fromarray(render_image(pose)).save(directory / f"{index}.png", exif=exif)
    expected = [photo.camera.projection for photo in read_image_set(directory).photos]
    cli("export", directory, "--format", "colmap", "--out", tmp_path / "sparse")
    (directory / "thing_par.txt").unlink()
    shutil.copytree(tmp_path / "sparse", directory / "sparse")
    assert np.allclose([photo.camera.projection for photo in read_image_set(directory).photos], expected, atol=1e-6)


def test_export_colmap_rolls_camera_recovered_for_upright_photo(tmp_path):
    directory = write_image_set(tmp_path / "thing", create_camera_poses(3))
    camera = read_image_set(directory).photos[0].camera
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(render_image(create_camera_poses(3)[0])).save(directory / "0.png", exif=exif)
    photo = read_image_set(directory).photos[0]
    camera = replace(camera, size=photo.size)
    stored = _undo_exif_orientation(photo, camera)
    assert np.allclose(stored.intrinsics, np.triu(stored.intrinsics)) and stored.intrinsics[0, 0] > 0
    assert np.allclose(photo.compute_upright_transform(photo.full_size) @ stored.projection, camera.projection)
