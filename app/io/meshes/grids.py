"""Read occupancy grids from binvox, NPY and mesh files."""

from pathlib import Path

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.io.meshes.binvox import check_grid_shape, read_binvox
from scanmend.app.io.meshes.triangles import read_mesh
from scanmend.inference.voxels.views import GridBounds


def read_voxel_grid(path: Path) -> tuple[np.ndarray, GridBounds | None]:
    """Read the N x N x N boolean occupancy of `path`, and its bounds if the file defines them. A mesh is voxelised."""
    with wrap_read_errors(path):
        if path.suffix.lower() == ".binvox":
            return read_binvox(path)
        if path.suffix.lower() == ".npy":
            values = np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
            values = values[..., 1] if values.ndim == 4 and values.shape[3] == 2 else values  # empty, occupied
            check_grid_shape(values.shape)
            return np.ascontiguousarray(values > (0.5 if values.dtype.kind == "f" else 0)), None
        from scanmend.app.core.voxelisation import voxelise_mesh

        vertices, faces = read_mesh(path)
        return voxelise_mesh(vertices[faces])
