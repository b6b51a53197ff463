"""A library of CAD meshes, converted to metres, with the derived data that pose estimation requires."""

import copy
import hashlib
import io
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import platformdirs

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.fingerprint import compute_stamp
from scanmend.app.core.hints import Hint
from scanmend.app.core.parts import Box3D
from scanmend.app.io.meshes.mesh_files import MODELS_INFO, list_mesh_files
from scanmend.app.io.meshes.triangle_mesh import TriangleMesh
from scanmend.app.io.meshes.triangles import list_geometry_files, load_mesh
from scanmend.app.io.text import MAX_SIDECAR_MEGABYTES, read_text
from scanmend.app.project.settings import MAX_CAD_MESH_COUNT, MeshSettings
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.app.utils.parallel import run_job

if TYPE_CHECKING:
    from scanmend.app.project.project import Project
    from scanmend.inference.poses.symmetries import Symmetries
    from scanmend.inference.poses.template import Template

UNKNOWN_SYMMETRIES_KEY = "symmetries_unknown"
"""Marks an entry of `models_info.json` that omits its symmetries. In BOP's own files, an omission means none."""
_MAX_MESH_MEGABYTES = 250
_CACHE_VERSION = 2


@dataclass(frozen=True, eq=False)
class CadMesh:
    """A mesh file at `path`. Its geometry and derived data are loaded on first use."""

    path: Path
    info: Mapping[str, Any] | None = None
    """The entry in a BOP `models_info.json`, in millimetres."""
    settings: MeshSettings = field(default_factory=MeshSettings)
    object_name: str = ""
    """The name that `list_mesh_files` assigned, or empty for the stem of `path`."""

    @property
    def name(self) -> str:
        """The name by which poses and settings refer to the mesh."""
        return self.object_name or self.path.stem

    @property
    def display_name(self) -> str:
        """The name in the window, in scores and in exports."""
        return self.settings.name or self.name

    @property
    def is_container(self) -> bool:
        """Whether the mesh is a bin or a fixture that contains the parts."""
        return self.settings.role == "container"

    @property
    def is_target(self) -> bool:
        """Whether the mesh is an enabled part. Only those are scored."""
        return self.settings.enabled and not self.is_container

    @cached_property
    def source(self) -> TriangleMesh:
        """The mesh in the file's own unit, with its textures."""
        with wrap_read_errors(self.path):
            if (megabytes := self.path.stat().st_size / 1e6) > _MAX_MESH_MEGABYTES:
                raise ValueError(
                    f"the file size is {megabytes:,.0f} MB, and the limit is {_MAX_MESH_MEGABYTES} MB. "
                    "Export the mesh with fewer triangles"
                )
        return load_mesh(self.path)

    @property
    def metres_per_unit(self) -> float:
        """The unit in `settings`, else the one that the file or `info` states, else a guess from the mesh's extent."""
        return self.settings.unit or self.default_metres_per_unit

    @property
    def default_metres_per_unit(self) -> float:
        """The value of `metres_per_unit` without a unit in `settings`."""
        return self.source.default_metres_per_unit if self.info is None else self.source.metres_per_unit or 0.001

    @property
    def is_unit_guessed(self) -> bool:
        """Whether neither the user, the file nor `info` gives the unit."""
        return not (self.settings.unit or self.info is not None or self.source.metres_per_unit)

    @cached_property
    def geometry(self) -> tuple[np.ndarray, np.ndarray]:
        """V x 3 vertices in metres, in the file's own frame, and F x 3 faces."""
        return self.source.vertices * self.metres_per_unit, self.source.faces

    @property
    def vertex_colours(self) -> np.ndarray | None:
        """V x 3 uint8 RGB at the vertices of `geometry`, from the file's colours or textures, or None."""
        with wrap_read_errors(self.path):
            return self.source.vertex_colours

    @cached_property
    def box(self) -> Box3D:
        """The bounding box along the file's axes, in metres, with the longest edge first."""
        vertices = self.geometry[0]
        extents = np.ptp(vertices, axis=0)
        order = np.argsort(-extents)
        axes = np.eye(3)[:, order]
        return Box3D(vertices.min(axis=0) + extents / 2, extents[order], axes * np.linalg.det(axes))

    @cached_property
    def template(self) -> Template:
        """The pose search template, with the colours of the mesh."""
        from scanmend.app.tasks.poses.surface_colours import sample_surface_colours

        template = load_shape_template(*self.geometry)
        with wrap_read_errors(self.path):
            return template._replace(
                colours=sample_surface_colours(self.source, template.points / self.metres_per_unit)
            )

    @property
    def diameter(self) -> float:
        """The largest distance between two points of the mesh, in metres."""
        if self.info and "diameter" in self.info:
            return self.info["diameter"] * self._metres_per_info_unit
        return self.template.diameter

    @cached_property
    def symmetries(self) -> Symmetries:
        """The symmetries in `settings`, else those in `info`, else those detected in the mesh."""
        from scanmend.app.tasks.poses.declared_symmetries import parse_symmetries
        from scanmend.inference.poses.symmetries import Symmetries, find_symmetries

        if self.settings.symmetry != "auto":
            return parse_symmetries(self.settings.symmetry, *self.geometry)
        if self.info is None or self.info.get(UNKNOWN_SYMMETRIES_KEY):
            return find_symmetries(self.template)
        with wrap_read_errors(self.path.with_name(MODELS_INFO)):
            discrete = np.array(self.info.get("symmetries_discrete", []), float).reshape(-1, 4, 4)
            discrete[:, :3, 3] *= self._metres_per_info_unit
            continuous = self.info.get("symmetries_continuous", [])
            axes = [
                (symmetry["axis"], np.multiply(symmetry["offset"], self._metres_per_info_unit))
                for symmetry in continuous
            ]
            return Symmetries(discrete, np.array(axes, float).reshape(-1, 2, 3))

    @property
    def _metres_per_info_unit(self) -> float:
        return self.settings.unit or 0.001


class MeshLibrary(Mapping[str, CadMesh]):
    """The meshes in the directory or single file at `path`, by name, with their `mesh_settings`."""

    def __init__(self, path: Path, mesh_settings: Mapping[str, MeshSettings]) -> None:
        self.path = path
        self._meshes: dict[str, CadMesh] = {}
        self.files = list_mesh_files(path)
        paths = self.files.paths
        if len(paths) > MAX_CAD_MESH_COUNT:
            raise ScanmendError(f"{path} contains {len(paths):,} meshes, and the limit is {MAX_CAD_MESH_COUNT}.")
        infos = {parent: _read_model_infos(parent / MODELS_INFO) for parent in {file.parent for file in paths.values()}}
        for name, file in paths.items():
            info_json, settings = infos[file.parent].get(file.stem), mesh_settings.get(name, MeshSettings())
            stamp = compute_stamp(list_geometry_files(file))
            self._meshes[name] = _get_cached_mesh(file, stamp, info_json, settings, name)

    def __getitem__(self, name: str) -> CadMesh:
        return self._meshes[self.files.aliases.get(name, name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._meshes)

    def __len__(self) -> int:
        return len(self._meshes)

    def list_enabled_meshes(self) -> list[CadMesh]:
        """Return the meshes that are switched on, including containers."""
        return [mesh for mesh in self._meshes.values() if mesh.settings.enabled]

    def get_mesh(self, name: str) -> CadMesh:
        """Return the mesh `name`, or raise `ScanmendError`."""
        if name not in self:
            raise ScanmendError(f"{self.path} has no mesh named {name}, which a pose refers to. Add its file.")
        return self[name]

    def select_mesh(self, mesh: CadMesh, metres_per_unit: float) -> MeshLibrary:
        """Return a library that contains only `mesh`, in the unit `metres_per_unit`."""
        library = copy.copy(self)
        settings = mesh.settings.model_copy(update={"unit": metres_per_unit})
        library._meshes = {mesh.name: replace(mesh, settings=settings)}
        return library

    def describe_unused_files(self) -> list[str]:
        """Return a sentence on each CAD file at `path` that is not used."""
        return [
            *(
                f"{path.name} is not used: it is a variant of {name}, which is read from {self[name].path.name}."
                for path, name in self.files.variants.items()
            ),
            *(f"{path.name} is not used: export it as STEP, 3MF or STL." for path in self.files.unsupported_paths),
        ]


def open_mesh_library(path: Path | None, mesh_settings: Mapping[str, MeshSettings] | None = None) -> MeshLibrary:
    """List the meshes at `path`, a directory or a mesh file. None raises `ScanmendError`."""
    if path is None:
        raise ScanmendError("Poses require the parts' CAD meshes.", hint=Hint.SET_CAD_MESHES)
    with wrap_read_errors(path):
        return MeshLibrary(path.absolute(), mesh_settings or {})


def open_project_library(project: Project, scan_path: Path | None) -> MeshLibrary:
    """List the meshes that `project` has for the scan at `scan_path`, with their settings."""
    workcell = project.get_workcell(scan_path)
    return open_mesh_library(workcell.cad_path, workcell.mesh_settings)


def load_shape_template(vertices: np.ndarray, faces: np.ndarray) -> Template:
    """Return `make_template(vertices, faces)`. It is cached on disk by the hash of those, since a file can change."""
    from scanmend.inference.poses.template import Template, make_template

    file_name = f"{hashlib.sha256(vertices.tobytes() + faces.tobytes()).hexdigest()[:24]}-{_CACHE_VERSION}.npz"
    path = platformdirs.user_cache_path("scanmend") / "templates" / file_name
    if arrays := run_job(lambda path: dict(np.load(path)), path).result:
        return Template(**{key: value if value.ndim else float(value) for key, value in arrays.items()})  # type: ignore[arg-type]
    template = make_template(vertices, faces)
    content = io.BytesIO()
    np.savez(content, **template._asdict())
    run_job(lambda path: write_bytes(path, content.getbuffer(), sync=False), path)  # a failed write is harmless
    return template


def format_bop_name(object_id: int | str) -> str:
    """Return the file stem that BOP datasets use for `object_id`."""
    return f"obj_{int(object_id):06d}"


@lru_cache(maxsize=MAX_CAD_MESH_COUNT)
def _get_cached_mesh(path: Path, _stamp: str, info_json: str | None, settings: MeshSettings, name: str) -> CadMesh:
    """Return one shared `CadMesh` for as long as the file's `_stamp`, `info_json` and `settings` are unchanged."""
    return CadMesh(path, None if info_json is None else json.loads(info_json), settings, name)


def _read_model_infos(path: Path) -> dict[str, str]:
    """Return the entries of the `models_info.json` at `path` as hashable JSON text, by mesh name."""
    if not path.is_file():
        return {}
    with wrap_read_errors(path):
        return {
            format_bop_name(object_id): json.dumps(info)
            for object_id, info in json.loads(read_text(path, MAX_SIDECAR_MEGABYTES)).items()
        }
