"""The VTK actors of a point cloud."""

from collections.abc import Callable
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkRenderingCore import vtkActor, vtkProperty
from vtkmodules.vtkRenderingOpenGL2 import vtkOpenGLPolyDataMapper, vtkOpenGLShaderProperty

from scanmend.app.editing.level_of_detail import PointSubset
from scanmend.widgets.views.frame_camera import FrameCamera

_MAX_SPARSE_COUNT = 100_000
"""Above this number of changed points, comparing all colours is faster than searching for the points."""
_POSITION_TAG = "//VTK::PositionVC::Impl"
_POSITION_CODE = f"""{_POSITION_TAG}
  vec2 pixel = floor((0.5 + 0.5 * gl_Position.xy / gl_Position.w) * pixelGrid.xy) + pixelGrid.z;
  float depth = (gl_Position.z + depthBias.x) / (gl_Position.w + depthBias.y);
  bool isDrawn = scalarColor.a > 0.0 && gl_Position.w > 0.0;
  gl_Position = vec4(2.0 * pixel / pixelGrid.xy - 1.0, isDrawn ? min(depth, 0.999999) : 2.0, 1.0);
"""
"""Snaps each point to its pixel, so that drawing the frontmost point of each pixel gives the same image as drawing all.
A point with an alpha of 0 is discarded, and one beyond the far plane is retained."""

type ColourLookup = Callable[[np.ndarray], np.ndarray]
"""Returns the N uint32 RGBA colours at N flat point indices."""


class _Batch:
    """An actor, and the arrays whose memory it shares."""

    def __init__(self, appearance: Any, shader_property: Any) -> None:
        self.indices = self.points = self.colours = np.zeros(0)
        self.index_range = 0, 0
        self.is_sorted = False
        self.poly_data = vtkPolyData()
        self.poly_data.SetPoints(vtkPoints())
        mapper = vtkOpenGLPolyDataMapper()  # vtkPointGaussianMapper uploads the positions again with new colours
        mapper.SetInputData(self.poly_data)
        self.actor = vtkActor()
        self.actor.SetMapper(mapper)
        self.actor.SetProperty(appearance)
        self.actor.SetShaderProperty(shader_property)
        self.actor.ForceOpaqueOn()

    def set_points(self, indices: np.ndarray, points: np.ndarray, colours: np.ndarray) -> None:
        self.indices, self.points, self.colours = indices, points, colours
        self.index_range = int(indices.min()), int(indices.max())
        self.is_sorted = bool((indices[1:] > indices[:-1]).all())
        if self.poly_data.GetNumberOfPoints() != len(points):
            vertices = vtkCellArray()
            vertices.SetData(len(points), numpy_to_vtkIdTypeArray(np.arange(len(points)), deep=True))
            self.poly_data.SetVerts(vertices)
        self.poly_data.GetPoints().SetData(numpy_to_vtk(points))
        self.poly_data.GetPointData().SetScalars(numpy_to_vtk(colours.view(np.uint8).reshape(-1, 4)))

    def find_candidates(self, changed_indices: np.ndarray | None) -> np.ndarray:
        """Return positions in this batch that include those of the sorted flat `changed_indices`, or all for None."""
        if changed_indices is not None:
            start, stop = np.searchsorted(changed_indices, (self.index_range[0], self.index_range[1] + 1))
            if self.is_sorted or start == stop:
                return np.searchsorted(self.indices, changed_indices[start:stop])
        return np.arange(len(self.indices))


class PointBatches:
    """Draws a `PointSubset` as actors of at most `batch_size` points. Positions and colours have separate buffers."""

    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size
        self._batch_pool: list[_Batch] = []
        """Actors are reused, because creating one costs more than filling it."""
        self._batches: list[_Batch] = []
        self._appearance = vtkProperty()
        self._appearance.LightingOff()
        self._shader_property = vtkOpenGLShaderProperty()
        self._shader_property.AddVertexShaderReplacement(_POSITION_TAG, True, _POSITION_CODE, False)

    @property
    def actors(self) -> list[Any]:
        """The actors of the current subset."""
        return [batch.actor for batch in self._batches]

    def set_subset(self, subset: PointSubset, get_colours: ColourLookup) -> None:
        """Replace the positions and the colours."""
        starts = range(0, len(subset.indices), self._batch_size)
        while len(self._batch_pool) < len(starts):
            self._batch_pool.append(_Batch(self._appearance, self._shader_property))
        self._batches = self._batch_pool[: len(starts)]
        colours = get_colours(subset.indices)
        for batch, start in zip(self._batches, starts, strict=True):
            span = slice(start, start + self._batch_size)
            batch.set_points(subset.indices[span], subset.points[span], colours[span])

    def update_colours(self, get_colours: ColourLookup, changed_indices: np.ndarray | None) -> dict[Any, np.ndarray]:
        """Replace the colours, and leave the positions. Return the N x 3 recoloured points of each changed actor.

        `changed_indices` are the flat indices of the points that may have changed, or None for all.
        """
        is_sparse = changed_indices is not None and len(changed_indices) <= _MAX_SPARSE_COUNT
        sorted_indices = (
            np.sort(changed_indices).astype(np.int64) if changed_indices is not None and is_sparse else None
        )
        recoloured_points = {}
        for batch in self._batches:
            if len(candidates := batch.find_candidates(sorted_indices)):
                colours = get_colours(batch.indices[candidates])
                if len(positions := candidates[colours != batch.colours[candidates]]):
                    batch.colours[candidates] = colours
                    batch.poly_data.GetPointData().GetScalars().Modified()
                    recoloured_points[batch.actor] = batch.points.take(positions, axis=0)
        return recoloured_points

    def set_projection(self, frame: FrameCamera, point_size: int, depth_bias: float) -> None:
        """Draw squares of `point_size` rendered pixels in `frame`, at depths increased by `depth_bias` metres."""
        near, far = frame.clipping_range
        clip_space_bias = (
            (2 * depth_bias / (far - near), 0.0)
            if frame.orbit.is_orthographic
            else (depth_bias * (far + near) / (far - near), depth_bias)
        )
        self._appearance.SetPointSize(point_size)
        uniforms = self._shader_property.GetVertexCustomUniforms()
        uniforms.SetUniform3f("pixelGrid", (*frame.render_size, point_size % 2 / 2))
        uniforms.SetUniform2f("depthBias", clip_space_bias)
