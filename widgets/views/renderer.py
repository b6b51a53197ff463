"""Factories of the VTK actors that a 3D view draws. Import it lazily, because it loads VTK."""

from collections.abc import Callable
from typing import Any

import numpy as np
import vtkmodules.vtkRenderingOpenGL2  # noqa: F401 - it provides the OpenGL mappers
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints, vtkTypeInt32Array
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkRenderingCore import vtkActor, vtkPolyDataMapper

_MESH_COLOUR = 0.78, 0.84, 0.9


def _create_actor(
    points: np.ndarray, cells: np.ndarray, set_cells: Callable[[Any, Any], None], colours: np.ndarray | None
) -> Any:
    """Create an actor from N x 3 `points` and C x K point indices `cells`. `set_cells` selects the cell type."""
    poly_data, vtk_points, cell_array = vtkPolyData(), vtkPoints(), vtkCellArray()
    vtk_points.SetData(numpy_to_vtk(np.ascontiguousarray(points, np.float32), deep=True))
    poly_data.SetPoints(vtk_points)
    offsets_and_connectivity = vtkTypeInt32Array(), vtkTypeInt32Array()
    for id_array, values in zip(
        offsets_and_connectivity, (np.arange(len(cells) + 1) * cells.shape[1], cells), strict=True
    ):
        id_array.SetNumberOfValues(values.size)
        vtk_to_numpy(id_array)[:] = values.ravel()
    cell_array.SetData(*offsets_and_connectivity)
    set_cells(poly_data, cell_array)
    mapper, actor = vtkPolyDataMapper(), vtkActor()
    if colours is not None:
        poly_data.GetPointData().SetScalars(numpy_to_vtk(np.ascontiguousarray(colours[:, :3]), deep=True))
        actor.GetProperty().LightingOff()
    mapper.SetInputData(poly_data)
    actor.SetMapper(mapper)
    actor.ForceOpaqueOn()
    return actor


def create_points_actor(points: np.ndarray, colours: np.ndarray) -> Any:
    """Create an actor from N x 3 `points` and their N x 3 or N x 4 uint8 `colours`."""
    return _create_actor(points, np.arange(len(points))[None], vtkPolyData.SetVerts, colours)


def create_lines_actor(points: np.ndarray, lines: np.ndarray, colours: np.ndarray) -> Any:
    """Create an actor from N x 3 `points`, L x 2 point indices `lines`, and N x 3 uint8 `colours`."""
    return _create_actor(points, lines, vtkPolyData.SetLines, colours)


def create_quads_actor(corners: np.ndarray, colours: np.ndarray) -> Any:
    """Create an actor from the Q x 4 x 3 `corners` of quads and their pre-shaded Q x 4 x 3 uint8 `colours`."""
    actor = _create_actor(
        corners.reshape(-1, 3), np.arange(4 * len(corners)).reshape(-1, 4), vtkPolyData.SetPolys, colours.reshape(-1, 3)
    )
    actor.GetProperty().BackfaceCullingOn()
    return actor


def create_mesh_actor(vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray | None = None) -> Any:
    """Create an actor from N x 3 `vertices` and F x 3 `faces`.

    It is shaded grey unless pre-shaded N x 3 uint8 `colours` are given.
    """
    actor = _create_actor(vertices, faces, vtkPolyData.SetPolys, colours)
    actor.GetProperty().SetColor(*_MESH_COLOUR)
    return actor
