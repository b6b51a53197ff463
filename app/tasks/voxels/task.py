"""The voxel task: the occupancy grid of the object in an image set."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import VOXELS
from scanmend.app.core.photo_camera import compute_resize_transform
from scanmend.app.core.scores import Scores
from scanmend.app.core.voxel_grid import UNIT_CUBE, get_grid_bounds
from scanmend.app.io.cameras.middlebury import encode_middlebury
from scanmend.app.io.images import encode_png
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.review.disagreement import Disagreement, find_mask_disagreements
from scanmend.app.tasks.base import Formats, Method, Metrics, Task
from scanmend.app.tasks.decoding import get_threshold
from scanmend.app.tasks.prediction_options import PredictionOptions
from scanmend.app.tasks.voxels.metrics import score_surfaces, score_voxels
from scanmend.app.tasks.voxels.networks import VoxelNetworks
from scanmend.app.tasks.voxels.prediction import VoxelPrediction

if TYPE_CHECKING:
    from scanmend.app.io.labels.entries import ExportContext, ExportFormat
    from scanmend.app.tasks.training_config import TrainingConfig

_HULL_THRESHOLD = 0.5


class VoxelMetrics(Metrics[ImageSet, VoxelPrediction]):
    """Volume and surface scores, computed in the grid of the ground truth."""

    main_name = "iou"
    main_title = "IoU"
    lower_is_better = ("rms", "cross_entropy", "chamfer")

    def compute_scores(
        self, item: ImageSet, truth: np.ndarray, metadata: LayerMetadata, prediction: VoxelPrediction
    ) -> Scores:
        return score_voxels(truth, prediction.resample_to_layer(metadata).probability, prediction.threshold)

    def compute_slow_scores(self, truth: np.ndarray, metadata: LayerMetadata, prediction: VoxelPrediction) -> Scores:
        return score_surfaces(truth > 0, prediction.resample_to_layer(metadata).mask)

    def find_disagreements(
        self,
        item: ImageSet,
        truth: np.ndarray,
        metadata: LayerMetadata,
        prediction: VoxelPrediction,
        classes: Sequence[str],
    ) -> list[Disagreement]:
        return find_mask_disagreements(truth, prediction.resample_to_layer(metadata), np.ones(truth.shape, bool))


class VoxelRenderer:
    """A `Renderer` of voxel grids."""

    def render_layer(self, item: ImageSet, values: np.ndarray) -> np.ndarray:
        """Return an RGB image of the cubic grid `values`."""
        from scanmend.app.tasks.voxels.rendering import render_thumbnail

        return render_thumbnail(values)

    def render_comparison(
        self, item: ImageSet, truth: np.ndarray, metadata: LayerMetadata, prediction: VoxelPrediction
    ) -> list[np.ndarray]:
        """Return RGB images of the ground truth, the prediction and the errors."""
        from scanmend.app.visualization.overlays import compute_error_map

        values = prediction.resample_to_layer(metadata).values
        return [self.render_layer(item, grid) for grid in (truth, values, compute_error_map(truth, values))]


def _predict_visual_hull(images: ImageSet, _options: PredictionOptions) -> VoxelPrediction:
    from scanmend.app.tasks.voxels.predictor import reconstruct_voxels
    from scanmend.inference.voxels.hull import carve_visual_hull

    return reconstruct_voxels(images, carve_visual_hull, None, _HULL_THRESHOLD)


def _decode_layer(
    images: ImageSet, values: np.ndarray, metadata: LayerMetadata, options: PredictionOptions
) -> VoxelPrediction:
    probability = values if values.dtype.kind == "f" else values > 0
    bounds = get_grid_bounds(metadata)
    has_world_frame = bounds is not None and images.has_world_frame
    return VoxelPrediction(probability.astype(np.float32), get_threshold(options), bounds or UNIT_CUBE, has_world_frame)


def _load_training() -> TrainingConfig[ImageSet, object]:
    from scanmend.app.tasks.voxels.dataset import TRAINING

    return TRAINING


def _write_prediction(item: Item, images: ImageSet, prediction: VoxelPrediction, output: ExportContext) -> None:
    """Write the grid, and the cameras too if they were estimated."""
    from scanmend.app.io.image_sets.exports import ImageSetEntry, write_binvox

    write_binvox(ImageSetEntry(item.stem, images, {VOXELS.name: (prediction.values, prediction.metadata)}), output)
    for note in prediction.notes:
        output.add_note_if(True, f"{item.name}: {note}")
    if output.preview:
        preview = VoxelRenderer().render_layer(images, prediction.values)
        output.write_file(f"{item.stem}.voxels.preview.png", encode_png(preview))
    if prediction.cameras and not images.has_cameras:
        full_size_projections = {}
        for index, projection in prediction.cameras.items():
            photo = images.photos[index]
            full_size_projections[photo.name] = compute_resize_transform(photo.size, photo.full_size) @ projection
        output.write_file(f"{item.stem}.cameras.txt", encode_middlebury(full_size_projections))
        if prediction.camera_warnings:  # the Middlebury format has no comments
            warning_text = "".join(f"{warning}\n" for warning in prediction.camera_warnings)
            output.write_file(f"{item.stem}.cameras.unverified.txt", warning_text.encode(errors="surrogateescape"))


def _list_export_formats(_project: Project | None) -> dict[str, ExportFormat]:
    from scanmend.app.io.labels.entries import ExportFormat
    from scanmend.app.tasks.voxels.formats import write_colmap

    return {"colmap": ExportFormat("COLMAP cameras", write_image_set=write_colmap, image_set_layer=None)}


VOXEL_TASK = Task[ImageSet, VoxelPrediction](
    layer_type=VOXELS,
    metrics=VoxelMetrics(),
    decode_layer=_decode_layer,
    methods={
        "hull": Method(
            "Baseline: the visual hull, which needs cameras or a turntable", _predict_visual_hull, _HULL_THRESHOLD
        )
    },
    network=VoxelNetworks(),
    load_training=_load_training,
    formats=Formats(write_prediction=_write_prediction, list_export_formats=_list_export_formats),
    renderer=VoxelRenderer(),
)
