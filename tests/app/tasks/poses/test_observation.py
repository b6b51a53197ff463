import json

import brackets
import cv2
import numpy as np

from scanmend import Camera, Project, Scan, load_model
from scanmend.app.tasks.poses.observation import observe_segmented_scan


def test_predict_poses_with_lens_distortion(tmp_path):
    coefficients = (-0.42, 0.16, 0, 0, 0)
    pixels = np.dstack(np.indices(brackets.SHAPE, np.float32)[::-1]).reshape(-1, 1, 2)
    matrix = brackets.CAMERA.matrix
    pinhole_pixels = cv2.undistortPoints(pixels, matrix, np.array(coefficients), P=matrix).reshape(*brackets.SHAPE, 2)
    depth, expected_ids = (
        cv2.remap(image, pinhole_pixels, None, cv2.INTER_NEAREST) for image in brackets.render_brackets(brackets.POSES)
    )
    (directory := tmp_path / "scans").mkdir()
    np.save(directory / "a.npy", depth)
    (directory / "camera.json").write_text(json.dumps({"K": matrix.tolist(), "D": coefficients}))
    project = Project(directory, cad=brackets.write_cad(tmp_path / "cad"))
    scan = project.read(project.items[0])
    assert scan.camera == Camera(*brackets.CAMERA.parameters, coefficients)

    prediction = load_model("poses", "poses", project).predict(scan)

    for expected in brackets.POSES:
        assert min(brackets.compute_pose_distance_mm(pose.pose, expected) for pose in prediction) < 1.5
    assert np.count_nonzero((prediction.values > 0) != (expected_ids > 0)) < 0.08 * np.count_nonzero(expected_ids)


def test_observe_segmented_scan_rejects_coplanar_tops_as_floor():
    depth = np.random.default_rng(0).normal(0.6, 1e-4, brackets.SHAPE).astype(np.float32)
    segments = np.zeros(brackets.SHAPE, np.uint16)
    segments[10:30, 10:30] = 1
    depth[10:30, 10:30] -= 0.02
    floor = observe_segmented_scan(Scan.from_depth(depth, brackets.CAMERA), segments).floor
    np.testing.assert_allclose(floor, (0, 0, -1, 0.6), atol=0.002)
    depth[60:180, 80:220] += 0.08

    assert not observe_segmented_scan(Scan.from_depth(depth, brackets.CAMERA), segments).floor.any()
