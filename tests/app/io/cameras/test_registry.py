import json

import numpy as np
import pytest
from fuzzing import count_rejected_mutations
from objects import create_camera_poses, write_image_set

from scanmend import load_model, read_image_set

NERF_FRAME = {"file_path": "0", "transform_matrix": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 4], [0, 0, 0, 1]]}
COLMAP_FILES = {
    "images.txt": b"1 1 0 0 0 0 0 4 1 0.png\n\n",
    "cameras.txt": b"1 SIMPLE_RADIAL 160 120 200 80 60 0.01\n",
}
CAMERA_FILES = COLMAP_FILES | {
    "a_par.txt": b"1\n0.png 200 0 80 0 200 60 0 0 1 1 0 0 0 1 0 0 0 1 0 0 4\n",
    "transforms.json": json.dumps({"camera_angle_x": 0.7, "w": 160, "h": 120, "frames": [NERF_FRAME]}).encode(),
}


@pytest.mark.parametrize("name", CAMERA_FILES)
def test_read_image_set_handles_mutated_camera_file(tmp_path, name):
    directory = write_image_set(tmp_path / "a", create_camera_poses()[:1], with_cameras=False)
    model = load_model("hull")
    if name in COLMAP_FILES:
        for colmap_name, content in COLMAP_FILES.items():
            (directory / colmap_name).write_bytes(content)

    def assert_prediction_is_finite():
        assert np.isfinite(model.predict(read_image_set(directory)).probability).all()

    assert count_rejected_mutations(directory / name, CAMERA_FILES[name], assert_prediction_is_finite, 80)
