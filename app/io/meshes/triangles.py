"""Find, read and write triangle mesh files of any supported format."""

from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.io.meshes.gltf import list_buffer_files, read_glb, read_gltf
from scanmend.app.io.meshes.ply import read_ply_mesh
from scanmend.app.io.meshes.scene_graph import GLTF_GAMMA, read_scene_graph
from scanmend.app.io.meshes.step import read_step
from scanmend.app.io.meshes.stl import read_stl
from scanmend.app.io.meshes.three_mf import read_3mf
from scanmend.app.io.meshes.triangle_mesh import TriangleMesh
from scanmend.app.utils.atomic_write import write_bytes

_READERS: dict[str, Callable[[Path], TriangleMesh]] = {
    ".ply": read_ply_mesh,
    ".obj": lambda path: read_scene_graph(path.read_text("utf-8-sig", "replace").encode(), "obj", path),
    ".stl": read_stl,
    ".glb": read_glb,
    ".gltf": read_gltf,
    ".3mf": read_3mf,
    ".step": read_step,
    ".stp": read_step,
}
SUFFIXES = tuple(_READERS)
"""In order of preference, for an object that has files in several formats."""
GLTF_SUFFIXES = (".glb", ".gltf")
_WRITABLE_SUFFIXES = (".ply", ".obj", ".stl", ".glb")


def list_visible_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """Return the sorted files under `directory`, which may itself be a file, with lower-case `suffixes` in any case."""
    return sorted(
        path
        for path in (directory, *directory.rglob("*"))
        if path.suffix.lower() in suffixes
        and not any(name.startswith(".") for name in path.relative_to(directory).parts)
        and path.is_file()
    )


def find_meshes(directory: Path) -> tuple[Path, ...]:
    """Return the sorted mesh files under `directory`, which may itself be a mesh file. Raise if there are none."""
    if not (mesh_paths := list_visible_files(directory, SUFFIXES)):
        raise ScanmendError(f"There are no STL, OBJ, PLY, glTF, 3MF or STEP meshes in {directory}.", path=directory)
    return tuple(mesh_paths)


def list_geometry_files(path: Path) -> list[Path]:
    """Return the files that determine the geometry of the mesh at `path`, starting with `path`."""
    try:
        return [path, *(filter(Path.is_file, list_buffer_files(path)) if path.suffix.lower() == ".gltf" else ())]
    except OSError, ValueError, TypeError, AttributeError:
        return [path]  # `load_mesh` reports an invalid file


def load_mesh(path: Path) -> TriangleMesh:
    """Read the mesh at `path`, in the file's unit and frame. An assembly is joined into one mesh."""
    with wrap_read_errors(path):
        if not (read_file := _READERS.get(path.suffix.lower())):
            raise ValueError(f"the suffix {path.suffix!r} is not one of {', '.join(SUFFIXES)}")
        with np.errstate(all="ignore"):
            mesh = read_file(path)
            first, second, third = mesh.vertices[mesh.faces.T]
            area = np.linalg.norm(np.cross(second - first, third - first), axis=1).sum()
        if not 0 < area < np.inf:
            raise ValueError("the mesh has no triangles of finite, positive area")
        return mesh


def reject_oversized_gltf(path: Path, vertices: np.ndarray, max_extent: float) -> None:
    """Raise if `path` is a glTF file whose V x 3 `vertices` span more than `max_extent` metres.

    Many exporters write millimetres into glTF, although the format requires metres.
    """
    extent = np.ptp(vertices, axis=0).max()
    if path.suffix.lower() in GLTF_SUFFIXES and extent > max_extent:
        raise ScanmendError(
            f"{path} is {extent:,.1f} m long, since glTF is in metres. If it was written in another unit, export it "
            "again in metres. If that length is right, export it as 3MF or STEP.",
            path=path,
        )


def read_mesh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Read the V x 3 vertices of `path`, in the file's unit and frame, and the F x 3 vertex indices of its faces."""
    mesh = load_mesh(path)
    return mesh.vertices, mesh.faces


def check_mesh_suffix(path: Path) -> None:
    """Raise `ScanmendError` unless the suffix of `path` is a writable mesh format."""
    if path.suffix.lower() not in _WRITABLE_SUFFIXES:
        raise ScanmendError(f"Cannot write {path}: the suffix of a mesh must be .ply, .obj, .stl or .glb.", path=path)


def encode_mesh(file_type: str, vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray | None = None) -> bytes:
    """Encode V x 3 `vertices`, F x 3 `faces` and V x 3 uint8 `colours` as `file_type`: ply, obj, stl or glb."""
    import trimesh

    if file_type == "glb" and colours is not None:
        colours = np.rint(255 * (colours / 255) ** GLTF_GAMMA).astype(np.uint8)  # glTF's vertex colours are linear
    content = trimesh.Trimesh(vertices, faces, vertex_colors=colours, process=False).export(file_type=file_type)
    assert isinstance(content, str | bytes)
    return content.encode() if isinstance(content, str) else content


def write_mesh(path: Path, vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray | None = None) -> None:
    """Write the mesh to `path` atomically, in the format of its suffix. The arrays are as in `encode_mesh`."""
    check_mesh_suffix(path)
    write_bytes(path, encode_mesh(path.suffix[1:].lower(), vertices, faces, colours))
