"""Small point clouds without a grid."""

import numpy as np


def create_sphere_points(point_count, radius):
    """Return evenly distributed float32 points on a sphere around the origin: a Fibonacci lattice."""
    z = np.linspace(-1, 1, point_count + 2)[1:-1]
    angles = np.pi * (3 - np.sqrt(5)) * np.arange(point_count)
    ring_radii = np.sqrt(1 - z * z)
    return np.float32(radius * np.column_stack([ring_radii * np.cos(angles), ring_radii * np.sin(angles), z]))


def write_ply(path, points, **fields):
    """Write N x 3 `points` and per-point `fields` as a binary PLY of doubles, and return `path`."""
    columns = dict(zip("xyz", points.T, strict=True)) | fields
    properties = "".join(f"property double {name}\n" for name in columns)
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{properties}end_header\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header.encode() + np.column_stack([*columns.values()]).astype("<f8").tobytes())
    return path
