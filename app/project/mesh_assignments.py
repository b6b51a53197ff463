"""Mesh settings as text: the assignments that the `cell` command takes, and the summary that it prints."""

from collections.abc import Collection, Iterable, Mapping

from scanmend.app.core.errors import ScanmendError
from scanmend.app.project.settings import METRES_PER_MESH_UNIT, MeshSettings

_EXPECTED_VALUES = {
    "name": "any text",
    "enabled": "on or off",
    "unit": ", ".join(METRES_PER_MESH_UNIT),
    "threshold": "a number from 0 to 1",
    "symmetry": "auto, none or AXIS:ORDER[:flip], such as z:6 or z:inf:flip",
    "role": "part or container",
}


def update_mesh_settings(mesh_name: str, settings: MeshSettings, key: str, text: str) -> MeshSettings:
    """Return the `settings` of `mesh_name` with the field `key` parsed from `text`. Empty text restores the default."""
    if key not in _EXPECTED_VALUES:
        raise ScanmendError(f"The mesh setting {key!r} is unknown. Use one of {', '.join(_EXPECTED_VALUES)}.")
    values = settings.model_dump()
    del values[key]
    try:
        if text := text.strip():
            values[key] = METRES_PER_MESH_UNIT[text] if key == "unit" else text
        return MeshSettings.model_validate(values)
    except (KeyError, ValueError) as error:
        raise ScanmendError(
            f"The {key} of the mesh {mesh_name} is {text!r}, expected {_EXPECTED_VALUES[key]}."
        ) from error


def apply_mesh_assignments(
    mesh_names: Collection[str], mesh_settings: Mapping[str, MeshSettings], assignments: Iterable[str]
) -> dict[str, MeshSettings]:
    """Return `mesh_settings` after `assignments`, each of the form `MESH.KEY=VALUE`, to some of `mesh_names`."""
    updated_settings = dict(mesh_settings)
    for assignment in assignments:
        target, separator, text = assignment.partition("=")
        mesh_name, _, key = target.rpartition(".")
        if not separator or not mesh_name:
            raise ScanmendError(f"The mesh setting {assignment!r} must have the form MESH.KEY=VALUE.")
        if mesh_name not in mesh_names:
            raise ScanmendError(f"There is no mesh named {mesh_name!r}. The meshes are {', '.join(mesh_names)}.")
        settings = updated_settings.get(mesh_name, MeshSettings())
        updated_settings[mesh_name] = update_mesh_settings(mesh_name, settings, key, text)
    check_unique_names({name: updated_settings.get(name, MeshSettings()) for name in mesh_names})
    return updated_settings


def check_unique_names(mesh_settings: Mapping[str, MeshSettings]) -> None:
    """Raise `ScanmendError` if two meshes have the same display name, which would merge their scores and classes."""
    owners: dict[str, str] = {}
    for mesh_name, settings in mesh_settings.items():
        display_name = settings.name or mesh_name
        if (owner := owners.setdefault(display_name, mesh_name)) != mesh_name:
            raise ScanmendError(f"The meshes {owner} and {mesh_name} are both named {display_name!r}. Rename one.")


def format_mesh_setting(settings: MeshSettings, key: str) -> str:
    """Return the text from which `update_mesh_settings` restores the field `key` of `settings`."""
    value = getattr(settings, key)
    if key == "enabled":
        return "on" if value else "off"
    unit_names = {metres: name for name, metres in METRES_PER_MESH_UNIT.items()} if key == "unit" else {}
    return "" if value is None else unit_names.get(value, str(value))


def describe_mesh_settings(settings: MeshSettings) -> str:
    """Return the fields of `settings` that differ from their defaults, as `KEY=VALUE` separated by commas."""
    keys = settings.model_dump(exclude_defaults=True)
    return ", ".join(f"{key}={format_mesh_setting(settings, key)}" for key in keys)
