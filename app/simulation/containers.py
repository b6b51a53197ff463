"""Bins and their surroundings, in metres. The world's z axis points up, and parts rest on z = 0."""

from dataclasses import dataclass

import numpy as np
from trimesh import creation

from scanmend.app.simulation.part_library import SceneMesh


@dataclass(frozen=True)
class Bin:
    """The dimensions of a bin with rounded corners, in metres."""

    half_extents: np.ndarray
    """Half the flat floor's width and length."""
    height: float
    fillet_radius: float
    corner_radius: float
    flare: float
    """The horizontal offset between the bottom and the top of the straight wall."""
    rim_width: float

    @classmethod
    def sample_shape(cls, half_extents: np.ndarray, rng: np.random.Generator) -> Bin:
        """Sample a bin whose flat floor has the x and y `half_extents`."""
        min_half_extent = float(half_extents.min())
        height = min_half_extent * rng.uniform(0.25, 1.2)
        fillet_radius = min(
            0.8 * height, min_half_extent * rng.choice([0.01, rng.uniform(0.03, 0.2), rng.uniform(0.2, 0.6)])
        )
        corner_radius = min_half_extent * rng.choice([0.01, rng.uniform(0.03, 0.5), 0.99], p=(0.25, 0.68, 0.07))
        return cls(
            half_extents,
            height,
            fillet_radius,
            corner_radius,
            height * rng.uniform(0, 0.65),
            min_half_extent * rng.uniform(0.02, 0.2),
        )

    @property
    def wall_overhang(self) -> float:
        """The horizontal distance from the edge of the flat floor to the top of the wall."""
        return self.fillet_radius + self.flare

    def build_mesh(self, rng: np.random.Generator) -> SceneMesh:
        """Build the bin's mesh by lofting rounded rectangles along the wall's profile."""
        wall_angle = np.arctan2(self.height, self.flare)
        fillet = [
            (self.fillet_radius * np.sin(angle), self.fillet_radius * (1 - np.cos(angle)))
            for angle in np.linspace(0, wall_angle, 12)
        ]
        ledge = []
        if rng.random() < 0.3:  # a ledge for stacking
            ledge_fraction = rng.uniform(0.3, 0.8)
            offset, z = (
                np.array(fillet[-1]) * (1 - ledge_fraction)
                + np.array([self.wall_overhang, self.height]) * ledge_fraction
            )
            ledge = [(offset, z), (offset + self.rim_width / 2, z)]
        top_offset = self.wall_overhang + self.rim_width / 2 * bool(ledge)
        lip = [
            (top_offset, self.height),
            (top_offset + self.rim_width, self.height),
            (top_offset + self.rim_width, 0.9 * self.height),
        ]
        profile = np.array([*fillet, *ledge, *lip, (self.fillet_radius, -0.02 * self.height)])
        angles = np.concatenate([np.linspace(quadrant, quadrant + 1, 12) for quadrant in range(4)]) * np.pi / 2
        centres = np.repeat([(1, 1), (-1, 1), (-1, -1), (1, -1)], 12, axis=0) * (self.half_extents - self.corner_radius)
        outward = np.column_stack([np.cos(angles), np.sin(angles)])
        rings = [
            np.column_stack([centres + outward * (self.corner_radius + offset), np.full(48, z)])
            for offset, z in profile
        ]
        indices = np.arange(48 * (len(rings) - 1))
        next_indices = indices - indices % 48 + (indices + 1) % 48
        floor_faces = np.column_stack([np.zeros(46, int), np.arange(1, 47), np.arange(2, 48)])
        faces = [
            floor_faces,
            np.column_stack([indices, indices + 48, next_indices]),
            np.column_stack([next_indices, indices + 48, next_indices + 48]),
        ]
        return SceneMesh("bin", np.concatenate(rings), np.concatenate(faces))


def build_box(name: str, min_corner: tuple[float, float, float], max_corner: tuple[float, float, float]) -> SceneMesh:
    """Build an axis-aligned box between two corners."""
    box = creation.box(bounds=np.array([min_corner, max_corner]))
    return SceneMesh(name, np.array(box.vertices), np.array(box.faces))


def build_surroundings(half_extents: np.ndarray, table_z: float, rng: np.random.Generator) -> list[SceneMesh]:
    """Build a table at `table_z` that covers the x and y `half_extents`, and sometimes a floor and a back wall."""
    size = float(half_extents.max())
    left, front, right, back = np.tile(half_extents, 2) * (rng.uniform(1.02, 1.8, 4) if rng.random() < 0.7 else 6)
    meshes = [build_box("table", (-left, -front, table_z - 0.06 * size), (right, back, table_z))]
    if rng.random() < 0.35:
        floor_z = table_z - size * rng.uniform(0.4, 2.5)
        meshes.append(build_box("floor", (-9 * size, -9 * size, floor_z - size), (9 * size, 9 * size, floor_z)))
    if rng.random() < 0.2:
        meshes.append(build_box("wall", (-9 * size, back, -4 * size), (9 * size, back + size, 1.5 * size)))
    return meshes
