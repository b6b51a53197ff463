"""The properties of a layer other than its pixels: its origin, review status, authors and instances."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from scanmend.app.core.authors import get_author, get_timestamp
from scanmend.app.core.dependencies import Fingerprints
from scanmend.app.core.layer_types import LayerType

LabelOrigin = Literal["drawn", "imported", "multi-view", "poses", "synthetic", "prediction"]
ReviewStatus = Literal["draft", "submitted", "approved", "rejected", "skipped"]
Box = tuple[int, int, int, int]
"""x, y, width and height in pixels."""

_LAYER_SPECIFIC_FIELDS = ("classes", "boxes", "attributes", "tiles", "resolution", "grid_bounds")


@dataclass(frozen=True)
class LayerMetadata:
    """The properties of a layer other than its pixels. `LayerType.metadata_fields` lists those that a layer uses."""

    origin: LabelOrigin
    status: ReviewStatus = "draft"
    model: str = ""
    """The id of the model whose prediction initialised the layer."""
    classes: Mapping[int, str] = field(default_factory=dict)
    """The class name of each instance."""
    boxes: Mapping[int, Box] = field(default_factory=dict)
    """The instances that have a bounding box and no mask."""
    tiles: Mapping[str, Box] = field(default_factory=dict)
    """The rectangle of each image of an image set in its foreground layer."""
    resolution: int = 0
    """The resolution of a voxel layer along each axis."""
    grid_bounds: tuple[float, ...] | None = None
    """The centre and edge length of a voxel layer in world coordinates, if known."""
    source_hash: str = ""
    """The content hash of the source when the layer was created or last approved. If empty, `Labels` sets it."""
    attributes: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    """JSON-serialisable values of each instance: the free attributes of a part, or a pose."""
    dependencies: Fingerprints = field(default_factory=dict)
    """The fingerprints of the layer's other inputs when it was created or last approved. `Labels` sets them."""
    is_propagated: bool = False
    """Whether the layer began as a propagation from other views. Unlike `origin`, this persists through edits."""
    author: str = field(default="", compare=False)
    """The user who last changed the pixels or instances. `Labels` sets this field and the three after it."""
    modified_at: str = field(default="", compare=False)
    """The UTC time of the last change other than a review, in ISO 8601."""
    reviewer: str = field(default="", compare=False)
    """The user who approved or rejected the layer. It is empty with any other status."""
    reviewed_at: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        if self.origin == "multi-view":
            object.__setattr__(self, "is_propagated", True)

    def check_fields(self, layer_type: LayerType) -> None:
        """Raise `ValueError` if a field is set that `layer_type` does not use."""
        for name in _LAYER_SPECIFIC_FIELDS:
            if getattr(self, name) and name not in layer_type.metadata_fields:
                raise ValueError(f"The layer {layer_type.name} has no metadata field {name!r}.")

    def remove_instances(self, instance_ids: Collection[int]) -> LayerMetadata:
        """Return a copy that has no entries for `instance_ids`."""

        def filter_table[Value](table: Mapping[int, Value]) -> dict[int, Value]:
            return {instance_id: value for instance_id, value in table.items() if instance_id not in instance_ids}

        return replace(
            self,
            classes=filter_table(self.classes),
            boxes=filter_table(self.boxes),
            attributes=filter_table(self.attributes),
        )

    def replace_status(self, status: ReviewStatus) -> LayerMetadata:
        """Return a copy with `status`. Approval validates the layer against its present inputs."""
        return replace(self, status=status, source_hash="" if status == "approved" else self.source_hash)

    def record_authors(self, previous: LayerMetadata | None, *, is_redrawn: bool) -> LayerMetadata:
        """Return a copy that attributes the change from `previous` to the current user.

        `is_redrawn` is whether pixels or instances changed. Otherwise the layer retains its author.
        """
        user, time = get_author(), get_timestamp()
        is_reviewed = self.status in ("approved", "rejected")
        if previous is None:
            author, modified_at = user, time
        elif is_redrawn or not is_reviewed:
            author, modified_at = user if is_redrawn else previous.author, time
        else:
            author, modified_at = previous.author, previous.modified_at
        if not is_reviewed:
            reviewer = reviewed_at = ""
        elif previous and (previous.status, previous.source_hash) == (self.status, self.source_hash):
            reviewer, reviewed_at = previous.reviewer, previous.reviewed_at
        else:
            reviewer, reviewed_at = user, time
        return replace(self, author=author, modified_at=modified_at, reviewer=reviewer, reviewed_at=reviewed_at)

    def has_same_instances(self, other: LayerMetadata) -> bool:
        """Return whether `other` has the same classes, boxes and attributes."""
        return (self.classes, self.boxes, self.attributes) == (other.classes, other.boxes, other.attributes)

    @property
    def is_user_edited(self) -> bool:
        """Whether a user drew the layer or set its status, so that replacing it needs an explicit request."""
        return self.origin == "drawn" or self.status != "draft"
