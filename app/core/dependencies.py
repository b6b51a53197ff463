"""The inputs that a label layer depends on besides its source. Each input has a key and a fingerprint."""

from collections.abc import Iterable, Mapping

from scanmend.app.core.layer_types import find_layer_type

Fingerprints = Mapping[str, str]
"""The fingerprint of each input, by key."""

CALIBRATION_KEY = "calibration"
"""The key of the scan's intrinsics and depth unit."""
_MESH_PREFIX = "mesh:"


def format_mesh_key(mesh_name: str) -> str:
    """Return the input key of the CAD mesh `mesh_name`."""
    return _MESH_PREFIX + mesh_name


def list_input_keys(layer: str, class_names: Iterable[str]) -> list[str]:
    """Return the keys of the inputs of `layer`, whose instances have `class_names`.

    A layer of pixels or voxels has none, because no calibration moves its labels.
    """
    layer_type = find_layer_type(layer)
    if layer_type is None or not layer_type.uses_meshes:
        return []
    return [CALIBRATION_KEY, *sorted(map(format_mesh_key, set(class_names)))]


def describe_input(key: str) -> str:
    """Return the name of the input `key` for a message."""
    return "the camera or depth unit" if key == CALIBRATION_KEY else f"the mesh {key.removeprefix(_MESH_PREFIX)}"
