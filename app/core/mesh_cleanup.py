"""Fragment removal, smoothing and decimation of triangle meshes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scanmend.app.core.counts import format_count
from scanmend.app.core.errors import ScanmendError

MIN_TRIANGLE_LIMIT = 100
MAX_SMOOTH_ITERATIONS = 2000
_MAX_FRAGMENT_VOLUME_RATIO = 0.002
_MAX_FRAGMENT_SIZE_RATIO = 0.1
"""A fragment is below both ratios: of the largest component's volume, and of the mesh's bounding box diagonal."""
_TAUBIN_WEIGHTS = {"lamb": 0.65, "nu": 0.65}
"""With equal weights no wavelength is amplified, so more iterations attenuate ever wider bumps."""


@dataclass(frozen=True, kw_only=True)
class MeshOptions:
    """The processing of a mesh before it is written."""

    smooth_iterations: int = 0
    """Iterations of Taubin smoothing, which flattens bumps without shrinking the object."""
    max_triangles: int | None = None
    """A mesh with more triangles is decimated to this count."""
    keep_fragments: bool = False
    """Whether to retain connected components that are negligible in both volume and size."""

    def __post_init__(self) -> None:
        if not 0 <= self.smooth_iterations <= MAX_SMOOTH_ITERATIONS:
            raise ScanmendError(
                f"smooth_iterations must be 0 to {MAX_SMOOTH_ITERATIONS}, but is {self.smooth_iterations}."
            )
        if self.max_triangles is not None and self.max_triangles < MIN_TRIANGLE_LIMIT:
            raise ScanmendError(f"max_triangles must be at least {MIN_TRIANGLE_LIMIT}, but is {self.max_triangles}.")


DEFAULT_MESH_OPTIONS = MeshOptions()


class IndexedMesh(NamedTuple):
    """A triangle mesh with shared vertices."""

    vertices: np.ndarray
    """V x 3."""
    faces: np.ndarray
    """F x 3 vertex indices, anticlockwise from outside."""
    colours: np.ndarray | None = None
    """V x 3 uint8 RGB."""

    def select_faces(self, is_selected: np.ndarray) -> IndexedMesh:
        """Return the faces that the F flags `is_selected` mark, with only the vertices that they use."""
        indices, faces = np.unique(self.faces[is_selected], return_inverse=True)
        colours = None if self.colours is None else self.colours[indices]
        return IndexedMesh(self.vertices[indices], faces.reshape(-1, 3), colours)


def clean_mesh(mesh: IndexedMesh, options: MeshOptions, *, keep_largest: bool = False) -> tuple[IndexedMesh, list[str]]:
    """Process `mesh` by `options`, and return it with a note if connected components were removed.

    `keep_largest` removes all but one component. Removal compares volumes, and so requires a closed surface.
    """
    removed_count = 0
    if keep_largest or not options.keep_fragments:
        mesh, removed_count = _remove_fragments(mesh, keep_largest)
    if options.smooth_iterations:
        mesh = _smooth_mesh(mesh, options.smooth_iterations)
    if options.max_triangles and len(mesh.faces) > options.max_triangles:
        mesh = _decimate_mesh(mesh, options.max_triangles)
    return mesh, [f"removed {format_count(removed_count, 'disconnected fragment')}"] if removed_count else []


def _list_edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and end vertices of the three directed edges of each of `faces`."""
    return faces.ravel(), np.roll(faces, -1, axis=1).ravel()


def _remove_fragments(mesh: IndexedMesh, keep_largest: bool) -> tuple[IndexedMesh, int]:
    from scipy import ndimage, sparse

    adjacency = sparse.coo_array((np.ones(mesh.faces.size, bool), _list_edges(mesh.faces)), (len(mesh.vertices),) * 2)
    component_count, vertex_ids = sparse.csgraph.connected_components(adjacency, directed=False)
    if component_count == 1:
        return mesh, 0
    face_ids, ids = vertex_ids[mesh.faces[:, 0]], np.arange(component_count)
    determinants = np.linalg.det((mesh.vertices - mesh.vertices.mean(axis=0))[mesh.faces])
    volumes = np.abs(np.bincount(face_ids, determinants, component_count))
    extents = [
        ndimage.maximum(axis, vertex_ids, ids) - ndimage.minimum(axis, vertex_ids, ids) for axis in mesh.vertices.T
    ]
    size_ratios = np.linalg.norm(extents, axis=0) / np.linalg.norm(np.ptp(mesh.vertices, axis=0))
    is_retained = ids == volumes.argmax()
    if not keep_largest:
        is_retained = (volumes >= _MAX_FRAGMENT_VOLUME_RATIO * volumes.max()) | (
            size_ratios >= _MAX_FRAGMENT_SIZE_RATIO
        )
    return mesh.select_faces(is_retained[face_ids]), int(np.count_nonzero(~is_retained))


def _smooth_mesh(mesh: IndexedMesh, iteration_count: int) -> IndexedMesh:
    import trimesh
    from scipy import sparse

    # trimesh would build this operator in Python loops, which take longer than the smoothing.
    adjacency = sparse.csr_array((np.ones(mesh.faces.size), _list_edges(mesh.faces)), (len(mesh.vertices),) * 2)
    adjacency += adjacency.T
    neighbour_mean = sparse.diags_array(1 / adjacency.sum(axis=1).clip(1)) @ adjacency
    smoothed = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    trimesh.smoothing.filter_taubin(
        smoothed, iterations=2 * iteration_count, laplacian_operator=neighbour_mean, **_TAUBIN_WEIGHTS
    )
    return mesh._replace(vertices=np.array(smoothed.vertices))


def _decimate_mesh(mesh: IndexedMesh, max_triangles: int) -> IndexedMesh:
    import open3d as o3d

    # Open3D tests its quadrics against absolute thresholds, so the mesh is scaled to edges of about unit length.
    centre = mesh.vertices.mean(axis=0)
    scale = np.linalg.norm(mesh.vertices[mesh.faces[:, 0]] - mesh.vertices[mesh.faces[:, 1]], axis=1).mean()
    source = o3d.geometry.TriangleMesh(
        o3d.utility.Vector3dVector((mesh.vertices - centre) / scale),
        o3d.utility.Vector3iVector(mesh.faces.astype(np.int32)),
    )
    if mesh.colours is not None:
        source.vertex_colors = o3d.utility.Vector3dVector(mesh.colours.astype(float))
    result = source.simplify_quadric_decimation(max_triangles)
    colours = None if mesh.colours is None else np.rint(result.vertex_colors).astype(np.uint8)
    mesh = IndexedMesh(np.array(result.vertices) * scale + centre, np.array(result.triangles), colours)
    # A thin structure can collapse to two coincident triangles, which enclose nothing and are not manifold.
    _, inverse, counts = np.unique(np.sort(mesh.faces, axis=1), axis=0, return_inverse=True, return_counts=True)
    return mesh.select_faces(counts[inverse] == 1)
