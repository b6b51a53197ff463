"""The workcells of a project, and the fingerprints of the inputs that they and the calibration provide."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from scanmend.app.core.dependencies import CALIBRATION_KEY
from scanmend.app.core.fingerprint import compute_stamp
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.layer_types import PARTS
from scanmend.app.core.point_cloud import ScanOrCloud
from scanmend.app.io.items import Item
from scanmend.app.project.inputs import fingerprint_calibration, fingerprint_meshes, list_cad_files
from scanmend.app.project.mesh_units import apply_mesh_units
from scanmend.app.project.project_reader import ProjectReader
from scanmend.app.project.reference import estimate_reference, load_reference
from scanmend.app.project.robot_frame import Matrix
from scanmend.app.project.settings import DEFAULT_ITEM_KEY, MeshSettings, WorkArea
from scanmend.app.project.workcell import Workcell, find_bop_models
from scanmend.app.utils.parallel import try_read

_MAX_REFERENCE_SCANS = 24
"""The maximum number of scans of a filled workcell that a reference is estimated from."""


class ProjectWorkcells(ProjectReader):
    """Gets and sets CAD paths, work areas and references. A `scan_path` or `directory` of None is the opened one."""

    def get_workcell(self, scan_path: Path | None = None) -> Workcell:
        """Return the workcell of the scan at `scan_path`, from that scan's own directory."""
        directory = self._get_scan_directory(scan_path)
        workcell = self._workcells.get_workcell(self._storage.index.resolve_directory(directory))
        cad_path = self._cad_override or workcell.cad_path or find_bop_models(directory)
        mesh_settings = apply_mesh_units(cad_path, workcell.mesh_settings, self.cad_unit)
        return replace(workcell, cad_path=cad_path, mesh_settings=mesh_settings)

    def find_workcell_directory(self, scan_path: Path | None) -> Path:
        """Return the nearest directory that sets a workcell value for `scan_path`, at most the opened directory."""
        directory, opened_directory = map(self._resolve_directory, (self._get_scan_directory(scan_path), None))
        defining_directory = self._workcells.find_defining_directory(directory)
        if defining_directory and defining_directory.is_relative_to(opened_directory):
            return self.directory / defining_directory.relative_to(opened_directory)
        return self.directory

    def get_cad_path(self, scan_path: Path | None) -> Path | None:
        """Return the CAD path for `scan_path`: the `cad` argument, the stored path, or a BOP dataset's meshes."""
        return self._cad_override or self.get_workcell(scan_path).cad_path

    @property
    def cad(self) -> Path | None:
        """The CAD path of the opened directory. Use `get_cad_path` for a scan."""
        return self.get_cad_path(None)

    def set_cad(self, path: Path, directory: Path | None = None) -> None:
        """Set the CAD path of `directory` and its descendants. Call `save_settings` afterwards."""
        self._workcells.set_cad_path(self._resolve_directory(directory), path)
        self._cad_override = None

    def store_cad_override(self) -> None:
        """Make the `cad` argument the opened directory's CAD path, unless it has one. Call `save_settings` next."""
        if self._cad_override and not self._workcells.get_workcell(self._resolve_directory(None)).cad_path:
            self._workcells.set_cad_path(self._resolve_directory(None), self._cad_override)

    def set_mesh_settings(self, mesh_settings: Mapping[str, MeshSettings], directory: Path | None = None) -> None:
        """Store `mesh_settings`, by file stem, for `directory` and its descendants. Call `save_settings` afterwards."""
        self._workcells.set_mesh_settings(self._resolve_directory(directory), mesh_settings)

    def set_work_areas(self, work_areas: Sequence[WorkArea], directory: Path | None = None) -> None:
        """Replace the work areas of `directory` and its descendants. Call `save_settings` afterwards."""
        self._workcells.set_work_areas(self._resolve_directory(directory), work_areas)

    def set_camera_to_robot(self, camera_to_robot: Matrix | None, directory: Path | None = None) -> None:
        """Set or clear the 4 x 4 `camera_to_robot` of `directory`, in metres. Call `save_settings` afterwards."""
        self._workcells.set_camera_to_robot(self._resolve_directory(directory), camera_to_robot)

    def load_reference(self, scan_path: Path | None = None) -> np.ndarray | None:
        """Return the H x W depth of the empty workcell for `scan_path`, in metres."""
        if self.empty is not None:
            return self._reference_override
        path = self.get_workcell(scan_path).reference_path
        return None if path is None else load_reference(path)

    def read_reference(self, *paths: Path, directory: Path | None = None) -> np.ndarray:
        """Estimate a reference from `paths`. Their default depth unit is that of `directory`."""
        scans = ProjectReader(*paths, intrinsics=self.intrinsics, depth_scale=self.depth_scale).require_items(
            PARTS.name
        )
        settings = self._storage.stores.get_settings_store(self._resolve_directory(directory)).settings
        scans.depth_scale = scans.depth_scale or settings.units.get(DEFAULT_ITEM_KEY)
        stride = len(scans) // _MAX_REFERENCE_SCANS + 1
        return estimate_reference([scans.read_scan(item, "The empty workcell") for item in scans.items[::stride]])

    def set_reference(self, depth: np.ndarray | None, directory: Path | None = None) -> None:
        """Store or clear the H x W reference `depth` of `directory` and its descendants."""
        self.require_writable()
        self._workcells.set_reference(self._resolve_directory(directory), depth)

    def compute_input_stamp(self, item: Item, shape: tuple[int, ...]) -> str:
        """Return a digest that changes with the calibration, workcell or CAD meshes of `item`, which has `shape`."""
        if item.is_image_set:
            return ""
        options, workcell = self._get_read_options(item), self.get_workcell(item.path)
        files = [*options.list_calibration_files(item.path, shape), *list_cad_files(workcell.cad_path)]
        values = options, workcell.work_areas, sorted(workcell.mesh_settings.items())
        return compute_stamp([*files, *filter(None, [workcell.reference_path])], values)

    def _fingerprint_inputs(
        self,
        item: Item,
        shape: tuple[int, ...],
        keys: Collection[str] | None,
        sample: ScanOrCloud | ImageSet | None = None,
    ) -> dict[str, str]:
        """Return the present fingerprints of the inputs `keys` of `item`, or with None of all its inputs."""
        if item.is_image_set or (keys is not None and not keys):
            return {}
        cache = self._storage.index.cache

        def read_calibration_fingerprint(item: Item) -> str:
            if isinstance(sample, ScanOrCloud):
                return fingerprint_calibration(sample)
            options = self._get_read_options(item)
            files = [item.path, *options.list_calibration_files(item.path, shape)]
            return str(cache.get_value(files, lambda: fingerprint_calibration(self.read(item)), options))

        workcell = self.get_workcell(item.path)
        fingerprints = fingerprint_meshes(workcell.cad_path, cache, keys, workcell.mesh_settings)
        if calibration := try_read(read_calibration_fingerprint, item):
            fingerprints[CALIBRATION_KEY] = calibration
        return fingerprints

    @cached_property
    def _reference_override(self) -> np.ndarray | None:
        return None if self.empty is None else self.read_reference(self.empty)

    def _get_scan_directory(self, scan_path: Path | None) -> Path:
        """Return the directory of `scan_path`, or the opened directory for a scan from outside the project."""
        directory = scan_path and self._storage.rebase_path(scan_path).parent
        return directory if directory and directory.is_relative_to(self.directory) else self.directory

    def _resolve_directory(self, directory: Path | None) -> Path:
        return self._storage.index.resolve_directory(directory or self.directory)
