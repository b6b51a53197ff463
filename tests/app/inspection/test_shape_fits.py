"""Circle and cylinder fits on scenes that are ray-cast analytically, with noise along each ray."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scanmend import Camera, Scan, ScanmendError
from scanmend.app.inspection.circle_fit import fit_circle
from scanmend.app.inspection.cylinder_fit import fit_cylinder

CAMERA = Camera(800.0, 800.0, 20.0, 90.0)
ROWS, COLUMNS = np.indices((120, 160))
RAYS = np.dstack([(COLUMNS - CAMERA.cx) / CAMERA.fx, (ROWS - CAMERA.cy) / CAMERA.fy, np.ones(ROWS.shape)])
CENTRE = 0.5 * RAYS[60, 80]
AXES = Rotation.from_euler("zyx", (30, 20, -15), degrees=True).as_matrix().T
FLOOR_DEPTH = 0.56


def create_scan(depth, noise=0.0002):
    rng = np.random.default_rng(0)
    is_valid = (depth > 0) & (rng.random(depth.shape) > 0.02)
    return Scan.from_depth(((depth + rng.normal(0, noise, depth.shape)) * is_valid).astype(np.float32), CAMERA)


def select_disc(radius_pixels):
    return np.flatnonzero(np.hypot(COLUMNS - 83, ROWS - 58) < radius_pixels)


def render_plane():
    """Return the depth of the tilted plane through `CENTRE`, and each pixel's H x W x 2 coordinates in it."""
    depth = CENTRE @ AXES[2] / (RAYS @ AXES[2])
    return depth, (RAYS * depth[..., None] - CENTRE) @ AXES[:2].T


def render_cylinder(radius, *, is_bore=False):
    directions, centre = RAYS @ AXES[1:].T, AXES[1:] @ CENTRE
    a, b = np.square(directions).sum(axis=2), directions @ centre
    discriminant = b**2 - a * (centre @ centre - radius**2)
    return np.where(discriminant > 0, (b + (1 if is_bore else -1) * np.sqrt(discriminant.clip(0))) / a, FLOOR_DEPTH)


@pytest.mark.parametrize(("is_hole", "background"), [(True, FLOOR_DEPTH), (True, 0), (False, FLOOR_DEPTH)])
def test_fit_circle_measures_hole_or_disc(is_hole, background):
    depth, coordinates = render_plane()
    is_inside = np.linalg.norm(coordinates, axis=2) < 0.015
    circle = fit_circle(create_scan(np.where(is_inside == is_hole, background, depth)), select_disc(45))
    assert circle.diameter == pytest.approx(0.03, abs=1e-4)
    assert circle.centre == pytest.approx(CENTRE, abs=1e-4)
    assert circle.normal == pytest.approx(-AXES[2], abs=0.005)


def test_fit_circle_rejects_square_hole_and_plane():
    depth, coordinates = render_plane()
    for scene in (depth, np.where(np.abs(coordinates).max(axis=2) < 0.012, FLOOR_DEPTH, depth)):
        with pytest.raises(ScanmendError, match="No circular edge"):
            fit_circle(create_scan(scene), select_disc(45))


@pytest.mark.parametrize(("radius", "is_bore", "noise"), [(0.01, False, 0.0002), (0.025, True, 0.0005)])
def test_fit_cylinder_ignores_floor(radius, is_bore, noise):
    cylinder = fit_cylinder(create_scan(render_cylinder(radius, is_bore=is_bore), noise), select_disc(48))
    assert cylinder.diameter == pytest.approx(2 * radius, abs=noise / 2)
    assert cylinder.axis == pytest.approx(AXES[0], abs=0.005)
    assert np.linalg.norm(AXES[1:] @ (cylinder.centre - CENTRE)) < noise / 2


def test_fit_cylinder_rejects_plane():
    with pytest.raises(ScanmendError, match="No cylinder"):
        fit_cylinder(create_scan(render_plane()[0]), select_disc(30))
