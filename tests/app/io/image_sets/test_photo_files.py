import struct

import numpy as np
import pytest
from objects import IMAGE_SIZE, INTRINSICS, create_camera_poses, render_image
from PIL import Image
from pillow_heif import register_heif_opener
from scipy.spatial.transform import Rotation

from scanmend import read_image_set


def test_read_image_set_pairs_same_named_colmap_photos(tmp_path):
    camera_poses = dict(zip(("near/0.png", "far/0.png"), create_camera_poses(2), strict=True))
    rows = struct.pack("<Q", len(camera_poses))
    for image_id, (name, pose) in enumerate(camera_poses.items()):
        (tmp_path / "images" / name).parent.mkdir(parents=True)
        Image.fromarray(render_image(pose)).save(tmp_path / "images" / name)
        quaternion = Rotation.from_matrix(pose[:, :3]).as_quat(scalar_first=True)
        rows += struct.pack("<I7dI", image_id, *quaternion, *pose[:, 3], 3) + name.encode() + bytes(9)
    (tmp_path / "sparse").mkdir()
    (tmp_path / "sparse/images.bin").write_bytes(rows)
    (tmp_path / "sparse/cameras.bin").write_bytes(struct.pack("<QIIQQ3d", 1, 3, 0, *IMAGE_SIZE, 210, 83.5, 57.5))
    for photo in read_image_set(tmp_path).photos:
        assert photo.camera.projection == pytest.approx(INTRINSICS @ camera_poses.pop(photo.name))
    assert not camera_poses


@pytest.mark.parametrize("suffix", [".heic", ".tif"])
def test_read_image_set_decodes_heic_and_tiff(tmp_path, suffix):
    register_heif_opener()
    colours = render_image(create_camera_poses()[0])[..., :3]
    Image.fromarray(colours).save(tmp_path / f"a{suffix}")
    assert np.abs(read_image_set(tmp_path).photos[0].pixels[..., :3].astype(int) - colours).mean() < 3
