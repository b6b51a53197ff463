from dataclasses import replace

import numpy as np
import pytest
from scenes import CAMERA, SHAPE

from scanmend import Camera, Scan, ScanmendError
from scanmend.app.multiview.consensus import label_views
from scanmend.inference.label_values import ARTEFACT, KEEP, UNKNOWN

OFFSETS = (0, 0.1, 0.13, 0.16, 0.19)
PATCH = np.s_[40:60, 90:110]


def create_wall_depths():
    return np.ones((len(OFFSETS), *SHAPE), np.float32)


def label_wall_views(depths, offsets=OFFSETS, camera=CAMERA, scale=1.0):
    """Label fronto-parallel views from cameras that are translated along x by `offsets` metres."""
    scans = []
    for depth, offset in zip(depths, offsets, strict=True):
        pose = np.eye(4)
        pose[0, 3] = offset * scale
        scans.append(replace(Scan.from_depth(depth * scale, camera, depth_scale=1), pose=pose))
    return list(label_views(scans))


@pytest.mark.parametrize("scale", [0.05, 1, 10])
def test_label_views_flags_ghosts_but_not_the_wall(scale):
    depths = create_wall_depths()
    depths[0][PATCH], depths[0, 80:90, 90:100] = 1.3, 0.8
    first, *others = label_wall_views(depths, scale=scale)
    np.testing.assert_array_equal(first == ARTEFACT, depths[0] != 1)
    assert (first[5:30, 45:150] == KEEP).all()
    assert not any((layer == ARTEFACT).any() for layer in others)


def test_label_views_outside_other_frustums_is_unknown():
    assert (label_wall_views(create_wall_depths())[0][:, :18] == UNKNOWN).all()


def test_label_views_occluded_in_other_views_is_unknown():
    depths = create_wall_depths()
    for depth, offset in zip(depths, OFFSETS, strict=True):
        shift = round(offset * CAMERA.fx / 0.5)
        depth[30:90, 100 - shift : 140 - shift] = 0.5
    layer = label_wall_views(depths)[0]
    assert (layer[35:85, 84:98] == UNKNOWN).all()


def test_label_views_flags_attached_error_behind_surface():
    """The error is a few pixel footprints deep: too shallow for the visibility tests, but its normals differ."""
    depths = create_wall_depths()
    depths[0][PATCH] += 0.005 * (2 + np.tile([-1.5, 0, 1.5, 3, 4.5], 4))
    layer = label_wall_views(depths)[0]
    assert (layer[PATCH] == ARTEFACT).mean() > 0.5
    assert np.count_nonzero(layer == ARTEFACT) < 1.1 * layer[PATCH].size


def test_label_views_flags_fragment_but_not_large_region_without_other_depth():
    depths = create_wall_depths()
    depths[:, :60] = 0
    depths[0, 5:9, 100:104] = depths[0, 20:50, 80:140] = 1
    layer = label_wall_views(depths)[0]
    assert (layer[5:9, 100:104] == ARTEFACT).all()
    assert (layer[20:50, 80:140] == UNKNOWN).all()


def test_label_views_tolerance_follows_sensor_noise():
    camera = Camera(2000.0, 2000.0, 80.0, 60.0)
    depths = create_wall_depths()
    depths += np.random.default_rng(0).normal(0, 0.002, depths.shape).astype(np.float32)  # 4 pixel footprints
    depths[0][PATCH] -= 0.05
    first, *others = label_wall_views(depths, np.divide(OFFSETS, 10), camera)
    assert (first[PATCH] == ARTEFACT).mean() > 0.95
    assert np.mean(np.array(others) == ARTEFACT) < 0.002


def test_label_views_inconsistent_view_is_unknown():
    depths = create_wall_depths()
    depths[2] = 0.7
    layers = label_wall_views(depths)
    assert (layers[2] == UNKNOWN).all()
    assert not (np.array(layers) == ARTEFACT).any()


def test_label_views_rejects_disjoint_views():
    with pytest.raises(ScanmendError, match="camera-to-world"):
        label_wall_views(create_wall_depths()[:2], (0, 5))
