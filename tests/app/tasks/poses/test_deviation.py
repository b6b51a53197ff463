import numpy as np
import pytest
from brackets import CAMERA, FLOOR_DEPTH, POSES, project_arm_pixel, render_brackets

from scanmend import Scan
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.tasks.poses.deviation import Verdict, exclude_artefacts, measure_parts
from scanmend.app.tasks.poses.layer import Pose, create_pose_layer
from scanmend.app.tasks.poses.mesh_library import open_mesh_library
from scanmend.inference.label_values import ARTEFACT, KEEP

X, Y = project_arm_pixel(POSES[0])
PATCH = np.s_[Y - 3 : Y + 4, X - 3 : X + 4]


@pytest.fixture
def measure(cad_directory):
    def measure_depth(depth):
        scan, library = Scan.from_depth(depth, CAMERA), open_mesh_library(cad_directory)
        poses = [Pose("bracket", pose, index) for index, pose in enumerate(POSES, 1)]
        return measure_parts(scan, library, *create_pose_layer(scan, library, poses, LayerMetadata("drawn")))

    return measure_depth


@pytest.mark.parametrize(("offset", "expected"), [(-0.003, 0.003), (0.003, -0.003), (0.05, -np.inf)])
def test_measure_parts_fails_only_defective_part(measure, offset, expected):
    depth = render_brackets(POSES)[0]
    depth[PATCH] += offset
    defective, intact = measure(depth)
    assert defective.deviation == pytest.approx(expected, abs=2e-4)
    assert np.abs(np.subtract(defective.deviation_pixel, (X, Y))).max() <= 3
    assert (defective.classify(0.001), intact.classify(0.001)) == (Verdict.FAIL, Verdict.PASS)


def test_measure_parts_ignores_background_at_silhouette_and_speckle(measure):
    depth, ids = render_brackets(POSES)
    depth[(ids > 0) & (np.roll(ids, 1, axis=1) == 0)] = FLOOR_DEPTH + 0.2
    depth[Y, X] -= 0.005
    depth[Y - 2 : Y + 3, X + 2 : X + 7] += 0.05
    assert [abs(part.deviation) < 3e-4 for part in measure(depth)] == [True, True]


def test_classify_never_passes_part_with_few_points(measure):
    depth, ids = render_brackets(POSES)
    depth[ids == 2] = 0
    depth[:, : X + 3] = 0
    partial, empty = measure(depth)
    assert len(partial.known_distances) > 100
    assert partial.classify(0.01) == empty.classify(0.01) == Verdict.INSUFFICIENT


@pytest.mark.parametrize(("status", "expected"), [("approved", [[1, 0, 2]]), ("draft", [[1, 1, 2]])])
def test_exclude_artefacts_uses_only_approved_labels(status, expected):
    labels = Labels((1, 3))
    labels.assign_layer(
        "artefacts", np.array([[KEEP, ARTEFACT, KEEP]], np.uint8), LayerMetadata("drawn", status=status)
    )

    assert exclude_artefacts(np.array([[1, 1, 2]], np.uint16), labels).tolist() == expected
