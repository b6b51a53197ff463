"""A project's settings and their JSON file."""

from __future__ import annotations

import json
import re
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any, Literal

from scanmend.app.core.camera import Camera
from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.format_version import check_version
from scanmend.app.io.text import MAX_SIDECAR_MEGABYTES, read_text
from scanmend.app.project.migrations import migrate_settings
from scanmend.app.project.robot_frame import Matrix, validate_rigid_transform
from scanmend.app.project.stored_keys import check_keys
from scanmend.app.project.stored_model import (
    StoredModel,
    constrain_field,
    map_to_key,
    map_to_optional_key,
    validate_with,
)
from scanmend.app.utils.atomic_write import encode_json, write_bytes

VERSION = 4
SETTINGS_FILENAME = "project.json"
DEFAULT_ITEM_KEY = "*"
MAX_CAD_MESH_COUNT = 200
DEFAULT_TOLERANCE_MM = 2.0
METRES_PER_MESH_UNIT = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
_SYMMETRY_PATTERN = r"^(auto|none|[xyz]:(inf|[2-9]|[1-5][0-9]|60)(:flip)?)$"

type _Positive = Annotated[float, constrain_field(gt=0)]
type _Vector = tuple[float, float, float]
type _CameraParameters = Annotated[
    tuple[float, ...], validate_with(lambda parameters: Camera.from_parameters(parameters).parameters)
]
type RigidTransform = Annotated[
    Matrix, validate_with(lambda rows: tuple(map(tuple, validate_rigid_transform(rows).tolist())))
]


class WorkArea(StoredModel, frozen=True):
    """An oriented box in the camera frame, in metres. The columns of `axes` correspond to the entries of `size`."""

    centre: Annotated[_Vector, map_to_key("centre")]
    size: Annotated[tuple[_Positive, _Positive, _Positive], map_to_key("size")]
    axes: Annotated[tuple[_Vector, _Vector, _Vector], map_to_key("axes")]


class MeshSettings(StoredModel, frozen=True):
    """The settings of one CAD mesh. They are keyed by the stem of its file, as are the poses that refer to it."""

    name: Annotated[Annotated[str, constrain_field(min_length=1)] | None, map_to_key("name")] = None
    """The name in the window, in scores and in exports. None uses the stem."""
    enabled: Annotated[bool, map_to_key("enabled")] = True
    """A disabled mesh is neither predicted nor scored. Its labels are retained."""
    unit: Annotated[_Positive | None, map_to_key("unit")] = None
    """Metres per unit of the file's coordinates. None infers it."""
    threshold: Annotated[Annotated[float, constrain_field(ge=0, le=1)] | None, map_to_key("threshold")] = None
    """The score above which a pose is retained. None uses the model's threshold."""
    symmetry: Annotated[str, constrain_field(pattern=_SYMMETRY_PATTERN), map_to_key("symmetry")] = "auto"
    """`auto`, `none` or `AXIS:ORDER`, such as `z:6` or `z:inf`. `:flip` adds the rotation that reverses the axis."""
    role: Annotated[Literal["part", "container"], map_to_key("role")] = "part"
    """A container, such as the bin, is not scored and has no picking order."""


class Settings(StoredModel):
    """Per-item entries are keyed by `Project.key`, which a rename does not change."""

    models: Annotated[dict[str, str], map_to_key("models")] = field(default_factory=dict)
    """The current model of each task."""
    cameras: Annotated[dict[str, _CameraParameters], map_to_key("cameras")] = field(default_factory=dict)
    """`Camera.parameters`, by item or for `DEFAULT_ITEM_KEY`."""
    units: Annotated[dict[str, _Positive], map_to_key("units")] = field(default_factory=dict)
    """Metres per depth unit, by item or for `DEFAULT_ITEM_KEY`."""
    colours: Annotated[dict[str, str], map_to_key("colours")] = field(default_factory=dict)
    """The colour of each class. The order determines the exported class ids."""
    turntables: Annotated[list[str], map_to_key("turntables")] = field(default_factory=list)
    """The image sets whose images are evenly spaced over one rotation."""
    cad: Annotated[str | None, map_to_key("cad")] = None
    """The CAD mesh file or directory: absolute, or relative to the store's root directory."""
    meshes: Annotated[dict[str, MeshSettings], map_to_key("meshes")] = field(default_factory=dict)
    """By the stem of the mesh's file."""
    work_areas: Annotated[tuple[WorkArea, ...], map_to_key("work_areas")] = ()
    """One for each bin."""
    camera_to_robot: Annotated[RigidTransform | None, map_to_optional_key("camera_to_robot")] = None
    """4 x 4, in metres."""
    tolerance_mm: Annotated[_Positive | None, map_to_optional_key("tolerance_mm")] = None
    """The largest deviation from CAD with which a part passes. None means `DEFAULT_TOLERANCE_MM`."""

    @property
    def item_keys(self) -> set[str]:
        """The keys of the items that have per-item settings."""
        return {*self.cameras, *self.units, *self.turntables} - {DEFAULT_ITEM_KEY}


def read_versioned_json(path: Path, max_version: int) -> tuple[int, dict[str, Any]]:
    """Return the format version of a JSON file, and its other entries. Call it within `reading(path)`."""
    stored = json.loads(read_text(path, MAX_SIDECAR_MEGABYTES))
    if not isinstance(stored, dict) or not isinstance(stored.get("version"), int):
        raise ValueError("the file has no integer 'version'")
    version = stored.pop("version")
    check_version(path, version, max_version)
    return version, stored


def read_settings(store_directory: Path) -> Settings:
    """Read and migrate the settings in `store_directory`. Return the defaults if it has none."""
    path = store_directory / SETTINGS_FILENAME
    if not path.exists():
        return Settings()
    with wrap_read_errors(path):
        version, stored = read_versioned_json(path, VERSION)
        stored = migrate_settings(stored, version)
        settings = Settings.model_validate(stored, by_alias=True, by_name=False)
        check_keys(stored, settings.model_dump())
        return settings


def write_settings(store_directory: Path, settings: Settings) -> None:
    """Write `settings` to `store_directory` atomically, in the current format."""
    content = encode_json({"version": VERSION, **settings.model_dump()})
    # git reports a conflict between changes to adjacent lines, so a blank line separates the top-level entries.
    write_bytes(store_directory / SETTINGS_FILENAME, re.sub(rb',\n(?= ")', b",\n\n", content))
