"""Render photos of white, textureless objects along the paths that photographers take."""

from collections.abc import Iterator

import cv2
import numpy as np
import trimesh
from scipy import ndimage
from scipy.spatial.transform import Rotation

from scanmend.inference.geometry.rasteriser import render_faces
from scanmend.inference.voxels.views import make_orbit_cameras

CAMERA_PATHS = ("ring", "hand-held", "two loops", "shuffled")
VIEW_COUNT = 30
WIDTH, HEIGHT = 640, 480
_BACKGROUND_BGR = (70, 50, 40)
_LIGHT_DIRECTION = np.array([0.42, 0.82, 0.39])


def sample_cameras(camera_path: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return 3 x 3 intrinsics and `VIEW_COUNT` x 3 x 4 poses on `camera_path`, around a ball of diameter 1.

    A ring is evenly spaced at one elevation. On the other paths the steps, elevation, distance, aim and roll all vary.
    """
    focal_length = rng.uniform(600, 1600)
    intrinsics = np.array([[focal_length, 0, (WIDTH - 1) / 2], [0, focal_length, (HEIGHT - 1) / 2], [0, 0, 1]])
    distances = np.full(VIEW_COUNT, 1.1 * focal_length / HEIGHT)
    first_azimuth, revolution = rng.uniform(0, 2 * np.pi), rng.choice([-2, 2]) * np.pi
    if camera_path == "ring":
        azimuths = first_azimuth + revolution * np.arange(VIEW_COUNT) / VIEW_COUNT
        return intrinsics, make_orbit_cameras(azimuths, np.full(VIEW_COUNT, rng.uniform(0.25, 0.7)), distances)

    def sample_drift() -> np.ndarray:
        drift = ndimage.gaussian_filter1d(rng.standard_normal(VIEW_COUNT), 1.5)
        return (drift - drift.mean()) / drift.std()

    steps = rng.uniform(0.3, 1.7, VIEW_COUNT)
    fractions = steps.cumsum() / steps.sum() * rng.uniform(0.9, 1.05)
    elevations = rng.uniform(0.3, 0.6) + 0.17 * sample_drift()
    if camera_path == "two loops":
        fractions, elevations = 2 * fractions, np.where(fractions < 0.5, 0.25, 0.75) + 0.08 * sample_drift()
    distances *= 1.05 * np.exp(0.08 * sample_drift())
    poses = make_orbit_cameras(first_azimuth + revolution * fractions, elevations, distances)
    aim_errors = rng.standard_normal((VIEW_COUNT, 3)) * (15 / focal_length, 25 / focal_length, 0.06)
    poses = Rotation.from_rotvec(aim_errors).as_matrix() @ poses
    return intrinsics, rng.permutation(poses) if camera_path == "shuffled" else poses


def render_white_photos(
    triangles: np.ndarray, projections: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield a BGR photo of N x 3 x 3 `triangles`, scaled to a diameter of 1, for each of V x 3 x 4 `projections`.

    The light is fixed in the world.
    """
    triangles = triangles / (2 * np.linalg.norm(triangles, axis=2).max())
    normals = trimesh.triangles.cross(triangles)
    shading = 130 + 115 * np.abs(normals @ _LIGHT_DIRECTION) / (np.linalg.norm(normals, axis=1) + 1e-20)
    palette = np.vstack([np.column_stack([shading] * 3), _BACKGROUND_BGR]).astype(np.float32)
    for projection in projections:
        face_indices = render_faces(triangles, projection, (HEIGHT, WIDTH))[0]
        colours = cv2.GaussianBlur(palette.take(face_indices, axis=0), (0, 0), 0.7)
        noise = 1.5 * rng.standard_normal((HEIGHT, WIDTH, 1), np.float32)
        yield cv2.convertScaleAbs(np.add(colours, noise))
