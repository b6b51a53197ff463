import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scanmend.app.simulation.fringe.decoding import decode_signal
from scanmend.app.simulation.fringe.layout import assemble_scene
from scanmend.app.simulation.fringe.materials import Material, compute_signal
from scanmend.app.simulation.fringe.solids import create_box
from scanmend.app.simulation.fringe.stream import MIN_ARTEFACT_ERROR, FringeStream, compute_errors
from scanmend.app.simulation.fringe.transport import render_scene

FOCAL_LENGTH = 2200.0
MATTE, METAL = Material(0.3, 0, 0.0), Material(0.3, 0, 0.8)


def render_groove(degrees):
    """Render two plates that meet in a horizontal crease, each inclined by `degrees` towards the camera."""
    plates = []
    for sign in (1, -1):
        rotation = Rotation.from_euler("x", -sign * degrees, degrees=True).as_matrix()
        translation = rotation @ (0, sign * 200, 5) + (0, 0, FOCAL_LENGTH)
        plates.append(create_box((800, 400, 10)).transform(rotation, 1, translation))
    scene = assemble_scene(plates, [], FOCAL_LENGTH, baseline_ratio=0.45, is_bin=False)
    return render_scene(scene, np.random.default_rng(3))


def measure_errors(rendering, material):
    rng = np.random.default_rng(0)
    depth = decode_signal(compute_signal(rendering, material, MATTE, rng), rendering, rng).depth
    assert np.count_nonzero(depth) > 0.5 * depth.size
    return compute_errors(depth, rendering)[depth > 0]


def test_decode_signal_recovers_matte_plane():
    assert np.percentile(measure_errors(render_groove(0), MATTE), 95) < 1


def test_decode_signal_errs_in_metal_groove():
    rendering = render_groove(35)
    matte, metal = (np.mean(measure_errors(rendering, material) > MIN_ARTEFACT_ERROR) for material in (MATTE, METAL))
    assert matte < 0.01 < metal


def test_compute_errors_is_distance_along_normal():
    rendering = render_groove(35)
    depth = rendering.hits.points[:, 2].reshape(rendering.rays.shape[:2])
    for offset in (2, 20):
        assert compute_errors(depth - offset, rendering)[20, 100] == pytest.approx(
            offset * np.cos(np.radians(35)), 0.05
        )


def test_fringe_stream_is_reproducible_and_labels_points_only():
    first, second = (FringeStream()(np.random.default_rng(1)) for _ in range(2))
    np.testing.assert_array_equal(first.depth, second.depth)
    np.testing.assert_array_equal(first.artefacts == 255, first.errors > MIN_ARTEFACT_ERROR)
    assert first.artefacts.any() and not first.artefacts[first.depth == 0].any()
