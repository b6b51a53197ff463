"""The types of label layers, and their registry. Shared code asks a `LayerType`, and never tests a layer's name."""

import re
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import ClassVar

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.palettes import SKY, VERMILION, InstancePalette, MaskPalette, Palette
from scanmend.inference.label_values import ANY_PART, ARTEFACT, UNKNOWN, UNKNOWN_PART

MASK_VALUE = ARTEFACT
"""The value of the set pixels of every mask layer."""
_RESERVED_NAMES = frozenset(
    {"header", "history", "spare_masks", "depth", "picture", "preview", "cleaned", "labelled", "camera", "x", "y", "z"}
)
"""Label files and exports already use these names for other datasets, fields and files."""


class ItemKind(StrEnum):
    """The kind of item that a layer labels. Each value is the noun that messages use."""

    SCAN = "scan"
    IMAGE_SET = "image set"


@dataclass(frozen=True)
class LayerType(ABC):
    """The description of a layer. Instantiate `MaskLayerType` or `InstanceLayerType`."""

    dtype: ClassVar[type[np.unsignedinteger]]
    unknown_value: ClassVar[int]
    """The value of pixels whose ground truth is not known."""
    has_instances: ClassVar[bool]

    name: str
    """The key in label files, and the middle of the exported file name `STEM.NAME.png`."""
    _: KW_ONLY
    palette: Palette
    item_kind: ItemKind = ItemKind.SCAN
    metadata_fields: tuple[str, ...] = ()
    """The optional fields of `LayerMetadata` that the layer uses."""
    point_field: str = ""
    """The field name in exported point clouds. The default is `name`."""
    parent_name: str = ""
    """The layer that this one is reviewed, imported and exported with, if it has no task of its own."""
    uses_meshes: bool = False
    """Whether the layer positions CAD meshes in metres. It then depends on them and on the scan's calibration."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "point_field", self.point_field or self.name)

    @property
    def is_image_layer(self) -> bool:
        """Whether an image of the scan's size represents the layer, so that the common formats can store it."""
        return self.item_kind is ItemKind.SCAN and not self.uses_meshes

    def is_selected_by(self, layer_name: str | None) -> bool:
        """Return whether a request for `layer_name` includes this layer. None requests every layer."""
        return layer_name is None or layer_name in (self.name, self.parent_name)

    @abstractmethod
    def encode_image(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Return the H x W image that stores `values`. `valid` is true at the pixels that have a point."""

    @abstractmethod
    def decode_image(self, image: np.ndarray, valid: np.ndarray, path: Path | str) -> np.ndarray:
        """Return the layer's values for the H x W integer `image`. Errors name `path`, the image's source."""


@dataclass(frozen=True, kw_only=True)
class MaskLayerType(LayerType):
    """A binary layer: 0, `MASK_VALUE` or `unknown_value`."""

    dtype = np.uint8
    unknown_value = UNKNOWN
    has_instances = False

    palette: Palette = field(default_factory=MaskPalette)
    class_name: str = ""
    """The class that represents the mask in formats that store only objects. The default is `name`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "class_name", self.class_name or self.name)

    def encode_image(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Return `values`, with 0 at the pixels that are not `valid`."""
        return np.asarray(values * valid, self.dtype)

    def decode_image(self, image: np.ndarray, valid: np.ndarray, path: Path | str) -> np.ndarray:
        """Accept the values 0, 128 and 255, or 0 and one other value."""
        levels = set(np.unique(image).tolist()) - {0}
        if levels <= {UNKNOWN, MASK_VALUE}:
            return self.encode_image(image, valid)
        if len(levels) > 1:
            examples = ", ".join(map(str, sorted(levels)[:5]))
            raise ScanmendError(
                f"{path} has the values {examples}. A mask has 0 and one other value, or 0, 128 and 255."
            )
        return self.encode_image((image > 0) * np.uint8(MASK_VALUE), valid)


@dataclass(frozen=True, kw_only=True)
class InstanceLayerType(LayerType):
    """A layer of instance ids, with 0 as background and `ANY_PART` for foreground of no known instance."""

    dtype = np.uint16
    unknown_value = UNKNOWN_PART
    has_instances = True

    palette: Palette = field(default_factory=InstancePalette)
    metadata_fields: tuple[str, ...] = ("classes", "boxes", "attributes")
    foreground_name: str = ""
    """If set, exports add the mask `STEM.FOREGROUND_NAME.png`, and the id image stores `ANY_PART` as unknown."""

    def encode_image(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Return the ids. An instance also covers pixels that are not `valid`."""
        return values + (values == ANY_PART) if self.foreground_name else values

    def decode_image(self, image: np.ndarray, valid: np.ndarray, path: Path | str) -> np.ndarray:
        """Accept ids from 0 to `unknown_value`."""
        if image.min() < 0 or image.max() > UNKNOWN_PART:
            raise ScanmendError(f"{path} has ids from {image.min()} to {image.max()}, outside 0 to {UNKNOWN_PART}.")
        return image.astype(self.dtype)


_LAYER_TYPES: dict[str, LayerType] = {}


def register_layer_type[Type: LayerType](layer_type: Type) -> Type:
    """Add `layer_type` to the registry, and return it. Registering an equal type again has no effect."""
    name = layer_type.name
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name in _RESERVED_NAMES:
        raise ValueError(
            f"The layer name {name!r} is invalid. Use lower-case letters, digits and underscores, "
            f"and none of {', '.join(sorted(_RESERVED_NAMES))}."
        )
    if _LAYER_TYPES.setdefault(name, layer_type) != layer_type:
        raise ValueError(f"Another layer type named {name!r} is already registered.")
    return layer_type


def unregister_layer_type(name: str) -> None:
    """Remove the layer type `name` from the registry. Label files retain its layers."""
    del _LAYER_TYPES[name]


def find_layer_type(name: str) -> LayerType | None:
    """Return the layer type `name`, or None if the package that defines it is not loaded."""
    return _LAYER_TYPES.get(name)


def get_layer_type(name: str) -> LayerType:
    """Return the layer type `name`, or raise `ScanmendError`."""
    if name not in _LAYER_TYPES:
        raise ScanmendError(f"There is no layer {name!r}. Choose from {', '.join(_LAYER_TYPES)}.")
    return _LAYER_TYPES[name]


def list_layer_types() -> list[LayerType]:
    """Return the layer types in order of registration."""
    return list(_LAYER_TYPES.values())


def list_image_layer_types() -> list[LayerType]:
    """Return the layer types that the common formats can store, in order of registration."""
    return [layer_type for layer_type in _LAYER_TYPES.values() if layer_type.is_image_layer]


def is_layer_image_name(file_name: str) -> bool:
    """Return whether the lower-case `file_name` has the form `STEM.LAYER.png` for a registered image layer."""
    stem, _, layer_name = file_name.removesuffix(".png").rpartition(".")
    layer_type = _LAYER_TYPES.get(layer_name) if stem and file_name.endswith(".png") else None
    return layer_type is not None and layer_type.is_image_layer


ARTEFACTS = register_layer_type(
    # Artefacts are often single pixels, so they are drawn more opaque than other overlays.
    MaskLayerType(
        "artefacts", palette=MaskPalette(VERMILION, opacity_gain=1.7), point_field="artefact", class_name="artefact"
    )
)
PARTS = register_layer_type(InstanceLayerType("parts", point_field="label", foreground_name="foreground"))
VOXELS = register_layer_type(
    MaskLayerType(
        "voxels",
        palette=MaskPalette(SKY, opacity_gain=1.6),
        item_kind=ItemKind.IMAGE_SET,
        metadata_fields=("resolution", "grid_bounds"),
    )
)
POSES = register_layer_type(InstanceLayerType("poses", uses_meshes=True))
FOREGROUND = register_layer_type(
    MaskLayerType(
        "foreground",
        palette=MaskPalette(SKY, opacity_gain=0.5),
        item_kind=ItemKind.IMAGE_SET,
        metadata_fields=("tiles",),
        parent_name=VOXELS.name,
    )
)
