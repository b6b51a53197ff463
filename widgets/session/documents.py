"""The in-memory form of a scan, a point cloud or an image set in the window."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scanmend.app.core.counts import format_count
from scanmend.app.core.image_set import ImageSet, Mosaic
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_types import get_layer_type
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.app.core.prediction import ForegroundPrediction, Prediction
from scanmend.app.core.scan import Scan
from scanmend.app.editing.orbit_camera import OrbitCamera
from scanmend.app.io.items import Item
from scanmend.app.models.model import Model
from scanmend.app.project.changes import LoadedState
from scanmend.app.project.label_writer import LabelWriter
from scanmend.app.project.project import Project, Sample
from scanmend.app.project.workcell import Workcell
from scanmend.app.utils.parallel import parallel_map_strict
from scanmend.app.visualization.cloud_colours import draw_cloud
from scanmend.app.visualization.overlays import DISPLAY_MODES

GRID_REQUIRED = "This needs one scan with a pixel grid, which a point cloud lacks."


@dataclass(frozen=True, eq=False)
class PredictionResult:
    """A prediction with its inputs, which can change: an image set is edited, or a model is retrained."""

    sample: Sample
    model: Model
    prediction: Prediction | None
    error_message: str = ""
    """The error message if `prediction` is None."""
    resolved_model: Model = field(init=False)
    """The model that produced `prediction`. Resolving it reads files, so the worker thread does that."""

    def __post_init__(self) -> None:
        resolved_model = self.model if self.prediction is None else self.model.resolve_model(self.sample)
        object.__setattr__(self, "resolved_model", resolved_model)


@dataclass(eq=False)
class Document:
    """A loaded item with its labels and caches."""

    item: Item
    labels: Labels
    base_image: np.ndarray
    """The H x W x 4 RGBA image under the labels, or N x 4 for a cloud."""
    input_stamp: str = field(kw_only=True)
    """`Project.compute_input_stamp` at loading. When it changes, the document is reloaded and predicted again."""
    prediction_cache: dict[str, PredictionResult] = field(default_factory=dict, kw_only=True)
    """By model name. They are released with the document, so they cannot be attributed to another item."""
    tool_cache: dict[str, Any] = field(default_factory=dict, kw_only=True)
    """Data that tools and extensions have computed for this item, each under its own key."""

    @property
    def loaded_state(self) -> LoadedState:
        """The fingerprints from which `find_changes` detects that the document is outdated."""
        return LoadedState(self.labels.fingerprint, self.labels.shape, self.input_stamp, dict(self.labels.saved_layers))

    @property
    def sample(self) -> Sample:
        """The model input."""
        raise NotImplementedError

    @property
    def title(self) -> str:
        """The name in the window's title and status bar."""
        return self.item.name

    @property
    def is_combined(self) -> bool:
        """Whether the document combines several items."""
        return self not in self.item_documents

    @property
    def item_documents(self) -> Sequence[Document]:
        """The documents whose labels are stored: this one, unless it combines several items."""
        return (self,)

    @property
    def changed_documents(self) -> Sequence[Document]:
        """Those of `item_documents` that the last committed, undone or redone step changed."""
        return (self,)

    def supports_layer(self, layer: str) -> bool:
        """Return whether the scan task `layer` can be current while this document is."""
        return True

    def describe_labels(self, layer: str) -> str:
        """Return a caption in place of the status of `layer`, or an empty string."""
        return ""

    def predict(self, model: Model) -> Prediction:
        """Run `model` on `sample`. Runs on a worker thread."""
        return model.predict(self.sample)

    def format_status_text(self, pixel: int | None) -> str:
        """Return the status bar text for the flat index `pixel`, or for the whole item if it is None."""
        raise NotImplementedError


@dataclass(eq=False)
class PointDocument(Document):
    """A loaded scan or point cloud."""

    display_mode: str = field(kw_only=True)
    """The display mode in which `base_image` is drawn."""

    @property
    def sample(self) -> ScanOrCloud:
        raise NotImplementedError

    def draw_base_image(self, display_mode: str) -> np.ndarray:
        """Return a new `base_image` for `display_mode`. Runs on a worker thread."""
        return _draw_base_image(self.sample, display_mode)

    def mark_unlabelled(self, layer: str, values: np.ndarray) -> bool:
        """In `values`, a copy of `layer`, set to unknown what is no ground truth. Return whether any remains."""
        return True


@dataclass(eq=False)
class CloudDocument(PointDocument):
    """A loaded point cloud without a grid."""

    cloud: PointCloud

    @property
    def sample(self) -> PointCloud:
        return self.cloud

    def supports_layer(self, layer: str) -> bool:
        return get_layer_type(layer).is_image_layer

    def predict(self, model: Model) -> Prediction:
        prediction = model.predict(self.cloud)
        self.cloud.release_neighbour_index()
        return prediction

    def format_status_text(self, pixel: int | None) -> str:
        cloud = self.cloud
        if pixel is None or pixel >= len(cloud.points):
            return f"{len(cloud.points):,} points, about {1000 * cloud.point_spacing:.3g} mm apart"
        x, y, z = 1000 * (cloud.points[pixel] + cloud.source_transform[:3, 3])
        return f"Point {pixel:,}     X {x:.1f}   Y {y:.1f}   Z {z:.1f} mm"


@dataclass(eq=False)
class ScanDocument(PointDocument):
    """A loaded scan."""

    scan: Scan
    workcell: Workcell = field(kw_only=True)

    @property
    def sample(self) -> Scan:
        return self.scan

    def format_status_text(self, pixel: int | None) -> str:
        height, width = self.scan.shape
        if pixel is None or pixel >= height * width:
            near, far = self.scan.depth_range
            return f"{width} × {height}     depth {1000 * near:.0f} to {1000 * far:.0f} mm"
        row, column = divmod(pixel, width)
        x, y, z = 1000 * self.scan.get_points_at(np.array([pixel]))[0]
        lateral_position = f"X {x:.1f}   Y {y:.1f}   " if self.scan.is_calibrated else ""
        return f"Pixel {column}, {row}     " + (f"{lateral_position}Z {z:.1f} mm" if z else "no point")


@dataclass(eq=False)
class ImageSetDocument(Document):
    """A loaded image set, with its images tiled into one mosaic."""

    image_set: ImageSet
    mosaic: Mosaic
    masks: ForegroundPrediction
    """The supplied or automatically computed foreground masks, in the mosaic's layout."""

    @property
    def sample(self) -> ImageSet:
        return self.image_set

    def format_status_text(self, pixel: int | None) -> str:
        width, height = self.image_set.photos[0].full_size
        return f"{format_count(len(self.image_set.photos), 'image')}, {width} × {height}"


def _draw_base_image(sample: ScanOrCloud, display_mode: str) -> np.ndarray:
    if isinstance(sample, Scan):
        return DISPLAY_MODES[display_mode](sample)
    return draw_cloud(sample, display_mode, OrbitCamera.from_source(sample).axes[:, 2])


def load_document(
    project: Project, item: Item, writer: LabelWriter | None = None, display_mode: str = "depth"
) -> Document:
    """Read `item` and its labels, preferring labels that `writer` has not saved yet. Runs on a worker thread."""
    unsaved_labels = writer.get_pending_labels(item) if writer else None
    loaded = project.load_item(item, include_outdated=True)
    sample, labels = loaded.sample, loaded.labels
    input_stamp = project.compute_input_stamp(item, sample.shape)
    if unsaved_labels and unsaved_labels.fingerprint == labels.fingerprint:
        labels = replace(unsaved_labels, fingerprints=labels.fingerprints)
    if isinstance(sample, PointCloud):
        base = _draw_base_image(sample, display_mode)
        _ = sample.point_spacing  # cached here, so that the GUI thread does not compute it
        return CloudDocument(item, labels, base, sample, display_mode=display_mode, input_stamp=input_stamp)
    if isinstance(sample, Scan):
        base, workcell = _draw_base_image(sample, display_mode), project.get_workcell(item.path)
        return ScanDocument(
            item, labels, base, sample, display_mode=display_mode, input_stamp=input_stamp, workcell=workcell
        )
    masks = sample.assemble_mosaic(list(parallel_map_strict(lambda photo: photo.mask, sample.photos))) / np.float32(255)
    mosaic = sample.build_mosaic()
    foreground = ForegroundPrediction(masks, 0.5, tiles=sample.tiles)
    return ImageSetDocument(
        item,
        labels,
        mosaic.to_rgba(),
        sample.apply_label_masks(labels),
        mosaic,
        foreground,
        input_stamp=input_stamp,
    )
