"""Fingerprint the inputs of an item's labels and predictions, other than the item's own files."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from scanmend.app.core.camera import Camera
from scanmend.app.core.dependencies import format_mesh_key
from scanmend.app.core.fingerprint import hash_files
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.app.io.cameras.calibration import find_calibration
from scanmend.app.io.meshes.mesh_files import list_mesh_files
from scanmend.app.io.meshes.triangles import list_geometry_files, load_mesh
from scanmend.app.project.file_cache import FileCache
from scanmend.app.project.settings import MAX_CAD_MESH_COUNT, MeshSettings
from scanmend.app.utils.parallel import try_read


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read_scan` that a project's options and settings give for one scan."""

    intrinsics: Camera | Path | None
    depth_scale: float | None

    def list_calibration_files(self, scan_path: Path, shape: tuple[int, ...]) -> list[Path]:
        """Return the files that can determine the camera or unit of the scan at `scan_path`, which has `shape`."""
        sidecar = try_read(partial(find_calibration, shape=shape if len(shape) == 2 else None), scan_path)
        explicit_files = [Path(self.intrinsics)] if isinstance(self.intrinsics, str | Path) else []
        return [*explicit_files, *([sidecar[1]] if sidecar else [])]


def fingerprint_calibration(scan: ScanOrCloud) -> str:
    """Format the camera and unit of `scan`. Rounding makes the result independent of floating-point noise."""
    if isinstance(scan, PointCloud):
        return f"unit {scan.metres_per_unit:.5g}"
    camera = scan.camera
    pinhole = " ".join(f"{round(value, 2) + 0.0:.2f}" for value in (camera.fx, camera.fy, camera.cx, camera.cy))
    distortion = "".join(f" {round(value, 4) + 0.0:.4f}" for value in camera.distortion)
    return f"camera {pinhole}{distortion}, unit {scan.metres_per_unit:.5g}"


def list_cad_files(cad_path: Path | None) -> list[Path]:
    """Return the geometry files at `cad_path`, or none if it is unavailable. Code that needs a mesh reports that."""
    files = try_read(list_mesh_files, cad_path) if cad_path else None
    return [file for path in files.paths.values() for file in list_geometry_files(path)] if files else []


def fingerprint_meshes(
    cad_path: Path | None,
    cache: FileCache,
    keys: Collection[str] | None,
    mesh_settings: Mapping[str, MeshSettings] | None = None,
) -> dict[str, str]:
    """Return the content hash and any changed unit of the meshes at `cad_path`, by input key: all, or only `keys`."""
    if not (files := try_read(list_mesh_files, cad_path) if cad_path else None):
        return {}

    def hash_mesh(name: str) -> str:
        path = files.paths[name]
        paths = list_geometry_files(path)
        digest = str(cache.get_value(paths, partial(hash_files, *paths), "mesh"))
        settings = (mesh_settings or {}).get(name)
        # Confirming the default unit changes no geometry, so it must not outdate the poses.
        if not settings or not settings.unit or settings.unit == _read_default_unit(path, digest):
            return digest
        return f"{digest}, unit {settings.unit:.5g}"

    names = {format_mesh_key(name): files.aliases.get(name, name) for name in (*files.paths, *files.aliases)}
    hashes = {key: try_read(hash_mesh, name) for key, name in names.items() if keys is None or key in keys}
    return {key: digest for key, digest in hashes.items() if digest}


@lru_cache(maxsize=MAX_CAD_MESH_COUNT)
def _read_default_unit(path: Path, _digest: str) -> float:
    return load_mesh(path).default_metres_per_unit
