"""Meshes with shading normals for the fringe simulation: machined parts, smoothed castings and sculpted shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import trimesh

from scanmend.app.simulation.part_library import sample_part

_SOURCE_FRACTIONS = {"cad": 0.25, "everyday": 0.3, "built-in": 0.1, "ellipsoid": 0.23, "stack": 0.12}
_SCULPTED_FRACTIONS = {"cad": 0.35, "everyday": 0.8, "built-in": 0.35, "ellipsoid": 1.0, "stack": 0.0}
_MIN_SCULPTED_FACE_COUNT = 4000
_RELIEF_WAVELENGTHS = (0.8, 0.3, 0.12)
"""Wavelengths of the displacement octaves, as fractions of the solid's extent."""
_MAX_RELIEF_RATIO = 0.11
"""Maximum ratio of an octave's amplitude to its wavelength."""
_CREASE_COSINE = 0.85
"""A corner whose vertex normal deviates further from its face normal keeps the face normal."""
_NOISE_WAVE_COUNT = 8


@dataclass(frozen=True, eq=False)
class Solid:
    """A triangle mesh: V x 3 `vertices`, F x 3 `faces` and F x 3 x 3 unit `corner_normals`."""

    vertices: np.ndarray
    faces: np.ndarray
    corner_normals: np.ndarray

    def transform(self, rotation: np.ndarray, scale: float, translation: np.ndarray) -> Solid:
        """Apply the 3 x 3 `rotation`, then `scale`, then `translation`."""
        matrix = rotation.T.astype(np.float32)
        normals = (self.corner_normals.reshape(-1, 3) @ matrix).reshape(-1, 3, 3)
        return Solid(self.vertices @ matrix * scale + translation, self.faces, normals)


def sample_solid_noise(points: np.ndarray, wavelength: float, rng: np.random.Generator) -> np.ndarray:
    """Evaluate a new band-limited random field of unit variance at ... x 3 `points`."""
    wave_vectors = rng.normal(0, 3.6 / wavelength, (3, _NOISE_WAVE_COUNT))
    phases = points @ wave_vectors + rng.uniform(0, 2 * np.pi, _NOISE_WAVE_COUNT)
    return np.sin(phases.astype(np.float32)).sum(-1) * np.float32(np.sqrt(2 / _NOISE_WAVE_COUNT))


def create_box(extents: Sequence[float] | np.ndarray) -> Solid:
    """Create an axis-aligned box that is centred on the origin."""
    return _convert_mesh(trimesh.creation.box(extents), has_creases=True)


def create_solid(cad: tuple[Path, ...], everyday: tuple[Path, ...], rng: np.random.Generator) -> Solid:
    """Create a random solid of unit extent, centred on the origin. Built-in shapes replace an empty mesh list."""
    source = str(rng.choice(list(_SOURCE_FRACTIONS), p=list(_SOURCE_FRACTIONS.values())))
    if source == "ellipsoid":
        mesh = trimesh.creation.icosphere(4).apply_scale(rng.uniform(0.25, 1, 3))
    elif source == "stack":
        mesh = _create_stack(rng)
    else:
        part = sample_part({"cad": cad, "everyday": everyday}.get(source, ()), rng, generic=True)
        mesh = trimesh.Trimesh(part.vertices, part.faces)
    mesh = trimesh.Trimesh((mesh.vertices - mesh.bounds.mean(0)) / mesh.extents.max(), mesh.faces, process=False)
    is_sculpted = rng.random() < _SCULPTED_FRACTIONS[source]
    return _convert_mesh(_sculpt_mesh(mesh, rng) if is_sculpted else mesh, has_creases=not is_sculpted)


def _create_stack(rng: np.random.Generator) -> trimesh.Trimesh:
    """Stack plates or discs of different widths, which gives ledges and grooves that shadow each other."""
    is_round = rng.random() < 0.35
    aspect_ratio = rng.uniform(0.4, 1)
    layers, height = [], 0.0
    for _ in range(rng.integers(3, 8)):
        width, thickness = rng.uniform(0.65, 1), rng.uniform(0.03, 0.18)
        if is_round:
            layer = trimesh.creation.cylinder(width / 2, thickness, sections=64)
        else:
            layer = trimesh.creation.box((width, width - 0.6 * (1 - aspect_ratio), thickness))
        layers.append(layer.apply_translation((0, 0, height + thickness / 2)))
        height += thickness
    return cast(trimesh.Trimesh, trimesh.util.concatenate(layers))


def _sculpt_mesh(mesh: trimesh.Trimesh, rng: np.random.Generator) -> trimesh.Trimesh:
    """Round the edges of a unit-extent `mesh` and add relief."""
    while len(mesh.faces) < _MIN_SCULPTED_FACE_COUNT:
        mesh = mesh.subdivide()
    vertices = np.array(mesh.vertices)
    laplacian = trimesh.smoothing.laplacian_calculation(mesh)
    for _ in range(rng.integers(2, 20)):
        vertices = (vertices + laplacian @ vertices) / 2
    for wavelength in _RELIEF_WAVELENGTHS:
        displacement = np.column_stack([sample_solid_noise(vertices, wavelength, rng) for _ in range(3)])
        vertices += _MAX_RELIEF_RATIO * rng.random() ** 2 * wavelength * displacement
    return trimesh.Trimesh(vertices, mesh.faces, process=False)


def _convert_mesh(mesh: trimesh.Trimesh, *, has_creases: bool) -> Solid:
    normals = np.array(mesh.vertex_normals[mesh.faces])
    face_normals = mesh.face_normals[:, None]
    min_cosine = _CREASE_COSINE if has_creases else 0.1
    normals = np.where((normals * face_normals).sum(-1, keepdims=True) > min_cosine, normals, face_normals)
    return Solid(np.array(mesh.vertices, np.float32), np.array(mesh.faces, np.int32), normals.astype(np.float32))
