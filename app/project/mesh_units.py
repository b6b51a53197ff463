"""Units that a command or a script gives for CAD meshes, in place of the stored ones."""

from collections.abc import Mapping
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.io.meshes.mesh_files import list_mesh_files
from scanmend.app.project.settings import METRES_PER_MESH_UNIT, MeshSettings

_UNITLESS_SUFFIXES = (".ply", ".obj", ".stl")


def apply_mesh_units(
    cad_path: Path | None, mesh_settings: Mapping[str, MeshSettings], cad_unit: str | None
) -> Mapping[str, MeshSettings]:
    """Return `mesh_settings` with the units in `cad_unit`, which is a comma-separated list of `UNIT` and `NAME=UNIT`.

    A bare `UNIT` applies to each mesh at `cad_path` whose format states no unit, unless it is named too.
    """
    if not cad_unit or cad_path is None:
        return mesh_settings
    paths = list_mesh_files(cad_path).paths
    units: dict[str, float] = {}
    for entry in cad_unit.split(","):
        name, _, unit = (text.strip() for text in entry.rpartition("="))
        if unit not in METRES_PER_MESH_UNIT:
            raise ScanmendError(f"The CAD unit is {unit!r}, expected one of {', '.join(METRES_PER_MESH_UNIT)}.")
        if name and name not in paths:
            raise ScanmendError(f"{cad_path} has no mesh named {name!r}. Its meshes are {', '.join(paths)}.")
        if name:
            units[name] = METRES_PER_MESH_UNIT[unit]
        else:
            unitless_names = (name for name, path in paths.items() if path.suffix.lower() in _UNITLESS_SUFFIXES)
            units = dict.fromkeys(unitless_names, METRES_PER_MESH_UNIT[unit]) | units
    return dict(mesh_settings) | {
        name: mesh_settings.get(name, MeshSettings()).model_copy(update={"unit": unit}) for name, unit in units.items()
    }
