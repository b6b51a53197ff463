from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_array_equal
from scipy import ndimage

from scanmend.inference.voxels.refinement import refine_grid
from scanmend.inference.voxels.views import CameraSource, GridBounds, Views, make_orbit_cameras

EXTENTS = np.array([32, 8.8, 20.8]) / np.linalg.norm([32, 8.8, 20.8])
"""A box with a diagonal of 1, which extends 0.4 voxels into its outer layers along y and z."""
BOUNDS = GridBounds(np.zeros(3), EXTENTS[0])
EXPECTED = np.pad(np.ones((32, 10, 22), bool), ((0, 0), (11, 11), (5, 5)))
OVERSIZED = np.where(EXPECTED, 0.95, np.where(ndimage.binary_dilation(EXPECTED), 0.6, 0.001))


def render_box(view_count, camera_source):
    """Return antialiased silhouettes of the box of `EXTENTS`, from cameras at alternating elevations."""
    azimuths = np.arange(view_count) * np.pi / 4 + 0.02
    poses = make_orbit_cameras(azimuths, np.resize([0.08, 0.5], view_count), np.full(view_count, 4.0))
    projections = np.array([[480, 0, 67.5], [0, 480, 67.5], [0, 0, 1]]) @ poses
    images = []
    for projection in projections:
        corners = trimesh.creation.box(EXTENTS).vertices @ projection[:, :3].T + projection[:, 3]
        polygon = cv2.convexHull(np.rint(8 * corners[:, :2] / corners[:, 2:] + 3.5).astype(np.int32))
        mask = cv2.fillConvexPoly(np.zeros((8 * 136, 8 * 136), np.uint8), polygon, 255)
        images.append(np.dstack(4 * [cv2.resize(mask, (136, 136), interpolation=cv2.INTER_AREA)]))
    return Views(images, projections, camera_source)


def test_refine_grid_fits_box_of_centred_object():
    initial_bounds = BOUNDS._replace(side=1.03 * BOUNDS.side)
    probability, bounds = refine_grid(OVERSIZED, initial_bounds, render_box(4, CameraSource.CENTRED))
    assert bounds.side == pytest.approx(BOUNDS.side, rel=0.005)
    assert_array_equal(probability > 0.35, EXPECTED)


def test_refine_grid_ignores_box_prior_for_object_of_other_size():
    views = render_box(4, CameraSource.CENTRED)
    half_size_bounds = BOUNDS._replace(side=BOUNDS.side / 2)
    half_size_views = replace(views, projections=views.projections * (1, 1, 1, 0.5))
    assert refine_grid(OVERSIZED, half_size_bounds, half_size_views)[1].side == half_size_bounds.side


def test_refine_grid_carves_voxels_outside_silhouettes():
    probability, bounds = refine_grid(OVERSIZED, BOUNDS, render_box(8, CameraSource.CALIBRATED))
    assert bounds is BOUNDS
    assert (probability[EXPECTED] > 0.35).all()
    assert (probability[:, 11:21, [4, 27]] > 0.35).mean() < 0.5


def test_refine_grid_restores_voxels_at_contour():
    uncertain = np.where(EXPECTED, 0.95, 0.001)
    uncertain[:, 20, 5:27] = 0.25
    probability = refine_grid(uncertain, BOUNDS, render_box(8, CameraSource.CALIBRATED))[0]
    assert (probability[1:-1, 20, [5, 26]] > 0.35).mean() > 0.7


def test_refine_grid_ignores_mask_with_missing_region():
    views = render_box(8, CameraSource.CALIBRATED)
    views.images[2][:, :50] = 0
    assert (refine_grid(OVERSIZED, BOUNDS, views)[0][EXPECTED] > 0.35).all()


def test_refine_grid_skips_estimated_cameras():
    assert refine_grid(OVERSIZED, BOUNDS, render_box(2, CameraSource.ESTIMATED))[0] is OVERSIZED
