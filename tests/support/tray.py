"""Photos of a speckled tray, whose concavity is not visible in any silhouette."""

import numpy as np
import trimesh
from objects import write_middlebury
from PIL import Image
from scipy import ndimage

from scanmend.inference.geometry.rasteriser import render_faces
from scanmend.inference.voxels.views import make_orbit_cameras

IMAGE_SIZE = 400
INTRINSICS = np.array([[620.0, 0, 199.5], [0, 620, 199.5], [0, 0, 1]])
FLOOR_HEIGHT, RIM_HEIGHT = -0.1, 0.15
"""World Y coordinates. Y is up."""
POSES = make_orbit_cameras(np.arange(12) * np.pi / 6 + 0.2, np.resize([0.65, 0.9], 12), np.full(12, 2.2))


def create_tray_triangles():
    """Return the N x 3 x 3 world coordinates of the triangles of the floor and four walls."""
    walls = [[(-0.5, -0.2, -0.35), (0.5, FLOOR_HEIGHT, 0.35)]]
    walls += [[(x, FLOOR_HEIGHT, -0.35), (x + 0.1, RIM_HEIGHT, 0.35)] for x in (-0.5, 0.4)]
    walls += [[(-0.4, FLOOR_HEIGHT, z), (0.4, RIM_HEIGHT, z + 0.1)] for z in (-0.35, 0.25)]
    return np.concatenate([trimesh.creation.box(bounds=np.array(wall)).triangles for wall in walls])


def render_photo(pose):
    """Return the RGBA image of the tray, with an orange speckle texture, from the 3 x 4 world-to-camera `pose`."""
    faces, inverse_depth = render_faces(create_tray_triangles(), INTRINSICS @ pose, (IMAGE_SIZE, IMAGE_SIZE))
    rows, columns = np.nonzero(faces >= 0)
    points_camera = np.linalg.solve(
        INTRINSICS, np.stack([columns, rows, np.ones(len(rows))]) / inverse_depth[rows, columns]
    )
    points = pose[:, :3].T @ (points_camera - pose[:, 3:])
    speckle = ndimage.map_coordinates(np.random.default_rng(0).random((70,) * 3), (points + 0.6) * 55, order=1)
    image = np.zeros((IMAGE_SIZE, IMAGE_SIZE, 4), np.uint8)
    image[rows, columns] = np.column_stack([np.outer(0.15 + 0.85 * speckle, (255, 160, 60)), np.full(len(rows), 255)])
    return image


def write_tray_photos(directory, *, with_cameras=True):
    """Render one photo for each of `POSES` into the new `directory`, and return it."""
    directory.mkdir()
    for index, pose in enumerate(POSES):
        Image.fromarray(render_photo(pose)).save(directory / f"{index}.png")
    if with_cameras:
        write_middlebury(directory, POSES, INTRINSICS)
    return directory
