"""The workcell of a directory: its work areas, reference depth image, CAD path and mesh settings.

Each value is inherited from the nearest directory that sets it, whichever directory was opened. The root directory of
a store has its values in the store. Any other directory has them in its own `.scanmend-workcell/`, so that they follow
it when it is renamed or moved.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.io.scans.grids import encode_npy
from scanmend.app.project.label_store import LabelStore
from scanmend.app.project.robot_frame import Matrix
from scanmend.app.project.settings import MeshSettings, RigidTransform, WorkArea, read_versioned_json
from scanmend.app.project.store_resolver import StoreResolver
from scanmend.app.project.stored_keys import check_keys
from scanmend.app.project.stored_model import StoredModel, map_to_key, map_to_optional_key
from scanmend.app.project.symbolic_links import reject_symbolic_links
from scanmend.app.utils.atomic_write import write_bytes, write_json

VERSION = 1
_OVERRIDE_DIRECTORY = ".scanmend-workcell"
_OVERRIDE_FILE = "workcell.json"
_REFERENCE_FILE = "reference.npy"
_MAX_BOP_DEPTH = 3
"""The maximum number of directory levels between a BOP dataset's root and its depth images."""


@dataclass(frozen=True)
class Workcell:
    """The values that apply to the scans of one directory."""

    work_areas: tuple[WorkArea, ...] = ()
    """One for each bin. With none, the whole scan can contain parts."""
    reference_path: Path | None = None
    """An NPY file with the H x W depth of the empty workcell, in metres."""
    cad_path: Path | None = None
    """A mesh file or a directory of meshes."""
    mesh_settings: Mapping[str, MeshSettings] = field(default_factory=dict)
    """By the stem of the mesh's file. A mesh without an entry has the defaults."""
    camera_to_robot: Matrix | None = None
    """The 4 x 4 transform from the camera frame to the robot's base frame, in metres."""


class _Override(StoredModel):
    """The values of a directory that is not the root of a store."""

    cad: Annotated[str | None, map_to_key("cad")] = None
    """Absolute, or relative to the directory. None inherits."""
    meshes: Annotated[dict[str, MeshSettings], map_to_key("meshes")] = field(default_factory=dict)
    work_areas: Annotated[tuple[WorkArea, ...], map_to_key("work_areas")] = ()
    inherits_work_areas: Annotated[bool, map_to_key("inherits_work_areas")] = True
    camera_to_robot: Annotated[RigidTransform | None, map_to_optional_key("camera_to_robot")] = None
    """None inherits."""
    inherits_reference: Annotated[bool, map_to_key("inherits_reference")] = True


class Workcells:
    """Reads and writes the workcells of `stores`. Directories are resolved paths."""

    def __init__(self, stores: StoreResolver) -> None:
        self._stores = stores

    def get_workcell(self, directory: Path) -> Workcell:
        """Return the workcell of `directory`. Each value comes from the nearest directory that defines it."""
        work_areas: list[tuple[WorkArea, ...]] = []
        reference_paths: list[Path | None] = []
        cad_paths: list[Path] = []
        mesh_settings: dict[str, MeshSettings] = {}
        camera_to_robot = None
        for level, location, values in self._iterate_definitions(directory):
            if not values.inherits_work_areas:
                work_areas.append(values.work_areas)
            if (location / _REFERENCE_FILE).exists():
                reference_paths.append(location / _REFERENCE_FILE)
            elif not values.inherits_reference:
                reference_paths.append(None)
            if not cad_paths:  # above the level that sets the CAD path, the same stem denotes another mesh
                mesh_settings = values.meshes | mesh_settings
            camera_to_robot = camera_to_robot or values.camera_to_robot
            if values.cad:
                cad_paths.append(_resolve_cad_path(values.cad, level, directory))
        return Workcell(
            next(iter(work_areas), ()),
            next(iter(reference_paths), None),
            next(iter(cad_paths), None),
            mesh_settings,
            camera_to_robot,
        )

    def find_defining_directory(self, directory: Path) -> Path | None:
        """Return the nearest directory at or above `directory` that sets a workcell value."""
        for level, location, values in self._iterate_definitions(directory):
            if values != _Override() or (location / _REFERENCE_FILE).exists():
                return level
        return None

    def set_work_areas(self, directory: Path, work_areas: Sequence[WorkArea]) -> None:
        """Replace the work areas of `directory` and its descendants."""
        if store := self._find_store(directory):
            store.settings.work_areas = tuple(work_areas)
        if not store or (not work_areas and self.get_workcell(directory).work_areas):
            override = self._read_override(directory) or _Override()
            override.work_areas, override.inherits_work_areas = tuple(work_areas), False
            self._write_override(directory, override)

    def set_reference(self, directory: Path, depth: np.ndarray | None) -> None:
        """Store the H x W `depth` of the empty workcell in metres, or with None remove it."""
        store = self._find_store(directory)
        if store:
            store.prepare_writing()
        path = (store.path if store else self._get_writable_location(directory)) / _REFERENCE_FILE
        if depth is None:
            path.unlink(missing_ok=True)
        else:
            write_bytes(path, encode_npy(depth))
        if not store or (depth is None and self.get_workcell(directory).reference_path):
            override = self._read_override(directory) or _Override()
            override.inherits_reference = False
            self._write_override(directory, override)

    def set_cad_path(self, directory: Path, path: Path) -> None:
        """Set the CAD `path` of `directory` and its descendants. A path within the project is stored as relative."""
        root = self._stores.get_settings_store(directory).root
        resolved_path = path.absolute().parent.resolve() / path.name
        # A path within the project is relative, so that the project can be moved.
        is_internal = resolved_path.is_relative_to(root)
        stored_path = resolved_path.relative_to(directory, walk_up=True) if is_internal else path.absolute()
        if store := self._find_store(directory):
            store.settings.cad = stored_path.as_posix()
        else:
            override = self._read_override(directory) or _Override()
            override.cad = stored_path.as_posix()
            self._write_override(directory, override)

    def set_mesh_settings(self, directory: Path, mesh_settings: Mapping[str, MeshSettings]) -> None:
        """Store `mesh_settings`, by file stem, for `directory` and its descendants. Other meshes keep theirs."""
        if store := self._find_store(directory):
            store.settings.meshes = {**store.settings.meshes, **mesh_settings}
        else:
            override = self._read_override(directory) or _Override()
            override.meshes = {**override.meshes, **mesh_settings}
            self._write_override(directory, override)

    def set_camera_to_robot(self, directory: Path, camera_to_robot: Matrix | None) -> None:
        """Set the 4 x 4 `camera_to_robot`, in metres, of `directory` and its descendants. None removes its own."""
        if store := self._find_store(directory):
            store.settings.camera_to_robot = camera_to_robot
        else:
            override = self._read_override(directory) or _Override()
            override.camera_to_robot = camera_to_robot
            self._write_override(directory, override)

    def _iterate_definitions(self, directory: Path) -> Iterator[tuple[Path, Path, _Override]]:
        """Yield the level, storage location and values of each definition for `directory`, nearest first."""
        stores = {store.root: store for store in self._stores.get_chain(directory)}
        for level in (directory, *directory.parents):
            if store := stores.get(level):
                settings = store.settings
                values = _Override()  # Keyword arguments would be validated again.
                values.cad, values.meshes = settings.cad, dict(settings.meshes)
                values.camera_to_robot = settings.camera_to_robot
                values.work_areas, values.inherits_work_areas = settings.work_areas, not settings.work_areas
                yield level, store.path, values
            if override := self._read_override(level):
                yield level, self._get_override_location(level), override
            if store and store.is_external:
                return

    def _find_store(self, directory: Path) -> LabelStore | None:
        """Return the store that has the settings of `directory`, if `directory` is its root."""
        store = self._stores.get_settings_store(directory)
        return store if store.root == directory else None

    def _get_override_location(self, directory: Path) -> Path:
        store = self._stores.get_owner(self._stores.default_root)
        base = store.path / "workcells" / store.get_relative_name(directory) if store.is_external else directory
        return base / _OVERRIDE_DIRECTORY

    def _get_writable_location(self, directory: Path) -> Path:
        store, location = self._stores.get_owner(directory), self._get_override_location(directory)
        store.prepare_writing()
        reject_symbolic_links(store.path if store.is_external else directory, location)
        return location

    def _read_override(self, directory: Path) -> _Override | None:
        path = self._get_override_location(directory) / _OVERRIDE_FILE
        if not path.exists():
            return None
        with wrap_read_errors(path):
            stored: dict[str, Any] = read_versioned_json(path, VERSION)[1]
            override = _Override.model_validate(stored, by_alias=True, by_name=False)
            check_keys(stored, override.model_dump())
            return override

    def _write_override(self, directory: Path, override: _Override) -> None:
        path = self._get_writable_location(directory) / _OVERRIDE_FILE
        write_json(path, {"version": VERSION, **override.model_dump()})


def find_bop_models(directory: Path) -> Path | None:
    """Return the mesh directory of the BOP dataset that contains `directory`."""
    roots = (directory, *directory.parents[:_MAX_BOP_DEPTH])
    return next((root / "models" for root in roots if (root / "models/models_info.json").is_file()), None)


def _resolve_cad_path(stored_path: str, level: Path, directory: Path) -> Path:
    """Resolve the `stored_path` that `level` defines for its descendant `directory`."""
    # Earlier releases stored the path relative to the opened directory, which can be any level in between.
    bases = [base for base in (*reversed(directory.parents), directory) if base.is_relative_to(level)]
    path = next((base / stored_path for base in bases if (base / stored_path).exists()), level / stored_path)
    return path.resolve() if ".." in path.parts else path
