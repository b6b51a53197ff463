"""Images of an object whose shape is known by construction: a slab with a tower at one corner."""

import itertools

import cv2
import numpy as np
from PIL import Image

BOXES = [((0, 0, 0), (32, 8, 20)), ((0, 8, 0), (10, 24, 8))]
"""The minimum and maximum corner of each box, in voxels from a corner of the object."""
OFFSET = np.array([0, 4, 6])
GRID_ORIGIN, GRID_EDGE_LENGTH = np.array([10.0, -3.0, 5.0]), 2.0
CENTRE = GRID_ORIGIN + GRID_EDGE_LENGTH / 2
IMAGE_SIZE = (160, 120)
INTRINSICS = np.array([[210.0, 0, 83], [0, 210, 57], [0, 0, 1]])


def create_ground_truth_grid():
    """Return the object's boolean 32 x 32 x 32 occupancy grid."""
    grid = np.zeros((32, 32, 32), bool)
    for low, high in BOXES:
        grid[tuple(map(slice, low + OFFSET, high + OFFSET, strict=True))] = True
    return grid


def get_box_corners():
    """Return the 8 x 3 world coordinates of the corners of each of `BOXES`."""
    return [
        GRID_ORIGIN + (np.array([*itertools.product(*zip(*box, strict=True))]) + OFFSET) * GRID_EDGE_LENGTH / 32
        for box in BOXES
    ]


def create_camera_poses(count=8, elevations=(0.15, 0.9)):
    """Return `count` 3 x 4 world-to-camera matrices around the object, cycling through `elevations` in radians."""
    poses = []
    for index, elevation in zip(range(count), itertools.cycle(elevations)):
        azimuth = 2 * np.pi * index / count + 0.1
        forward = -np.array(
            [np.cos(azimuth) * np.cos(elevation), np.sin(elevation), np.sin(azimuth) * np.cos(elevation)]
        )
        right = np.cross(forward, (0, 1, 0)) / np.cos(elevation)
        rotation = np.array([right, np.cross(forward, right), forward])
        poses.append(np.column_stack([rotation, -rotation @ (CENTRE - 6.5 * forward)]))
    return poses


def render_image(pose):
    """Return the H x W x 4 RGBA image from the 3 x 4 world-to-camera `pose`, with each face shaded by its axis."""
    image, faces = np.zeros((*IMAGE_SIZE[::-1], 4), np.uint8), []
    for corners, axis, end in itertools.product(get_box_corners(), range(3), range(2)):
        face = corners.reshape(2, 2, 2, 3).take(end, axis).reshape(4, 3) @ pose[:, :3].T + pose[:, 3]
        if pose[:, axis] @ face[0] * (2 * end - 1) < 0:
            faces.append((face[[0, 1, 3, 2]] @ INTRINSICS.T, (150 + 40 * axis, 70 + 30 * axis, 40, 255)))
    for face, colour in faces:
        cv2.fillConvexPoly(image, np.rint(16 * face[:, :2] / face[:, 2:]).astype(np.int32), colour, shift=4)
    return image


def composite_on_background(rgba):
    """Return the H x W x 4 image `rgba` as RGB over a noisy gradient."""
    shading = np.linspace((90, 120, 170), (130, 160, 205), IMAGE_SIZE[1])[:, None]
    noise = np.random.default_rng(0).normal(0, 2, (*IMAGE_SIZE[::-1], 3))
    return (np.where(rgba[..., 3:] > 0, rgba[..., :3], shading) + noise).clip(0, 255).astype(np.uint8)


def write_middlebury(directory, camera_poses, intrinsics=INTRINSICS, suffix=".png"):
    """Write `camera_poses` as a Middlebury camera file for the images 0, 1, ... with `suffix`."""
    rows = [
        [f"{index}{suffix}", *intrinsics.flat, *pose[:, :3].flat, *pose[:, 3]]
        for index, pose in enumerate(camera_poses)
    ]
    (directory / "thing_par.txt").write_text("\n".join([str(len(rows)), *(" ".join(map(str, row)) for row in rows)]))


def write_image_set(directory, camera_poses=None, *, with_cameras=True, with_background=False):
    """Render one image for each of `camera_poses` into the new `directory`, and return it."""
    camera_poses = camera_poses or create_camera_poses()
    directory.mkdir(parents=True)
    for index, pose in enumerate(camera_poses):
        Image.fromarray(composite_on_background(render_image(pose)) if with_background else render_image(pose)).save(
            directory / f"{index}.png"
        )
    if with_cameras:
        write_middlebury(directory, camera_poses)
    return directory


def write_binvox(path, grid):
    """Write `grid` with one run per voxel, in the format's order: y varies fastest, then z, then x."""
    indices = range(len(grid))
    header = f"#binvox 1\ndim {len(grid)} {len(grid)} {len(grid)}\ntranslate 10 -3 5\nscale 2\ndata\n"
    voxels = grid.tolist()
    path.write_bytes(
        header.encode()
        + bytes(byte for x in indices for z in indices for y in indices for byte in (voxels[x][y][z], 1))
    )
    return path


def compute_iou(first_mask, second_mask):
    """Return the intersection over union of the non-zero elements of two arrays."""
    return np.count_nonzero((first_mask > 0) & (second_mask > 0)) / np.count_nonzero(
        (first_mask > 0) | (second_mask > 0)
    )
