"""Run a model on a whole project, to find its worst items and the item to label next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.labels import get_ground_truth
from scanmend.app.core.prediction import Prediction
from scanmend.app.core.view_planning import render_thumbnail_scan
from scanmend.app.core.voxel_grid import UNIT_CUBE, resample_grid
from scanmend.app.io.items import Item
from scanmend.app.models.model import Model
from scanmend.app.project.project import Project, Sample
from scanmend.app.review.disagreement import Disagreement
from scanmend.app.tasks.registry import get_task
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress
from scanmend.app.workflows.evaluate import ItemEvaluation, report_misses, score_item

_SCAN_DESCRIPTOR_SIZE = (12, 9)
_GRID_DESCRIPTOR_RESOLUTION = 6
_UNCERTAINTY_OFFSET = 0.01
"""Added to each uncertainty, so that novelty still ranks the items that the model is certain of."""


@dataclass(frozen=True, eq=False)
class ItemReview:
    """A model's uncertainty on one item, and its scores if the item has labels."""

    uncertainty: float
    descriptor: np.ndarray
    """A vector whose Euclidean distance is small between similar items."""
    evaluation: ItemEvaluation | None
    is_approved: bool
    disagreements: Sequence[Disagreement] = ()

    @property
    def score(self) -> float | None:
        """The main score, or None if the item has no labels."""
        return next(iter(self.evaluation.scores.values())) if self.evaluation else None


def review_project(
    project: Project,
    model: Model,
    progress_callback: ProgressCallback = ignore_progress,
    items: Sequence[Item] | None = None,
) -> tuple[dict[Item, ItemReview], BatchReport]:
    """Predict `items`, by default all of the model's task, and score those that have labels, drafts included."""
    task = get_task(model.card.task)

    def review_item(item: Item) -> ItemReview:
        loaded = project.load_item(item)
        sample, labels, evaluation = loaded.sample, loaded.labels, None
        disagreements = []
        if metadata := labels.metadata.get(task.name):
            evaluation, prediction = score_item(project, model, item, sample, labels, sweep=True, by_views=True)
            if not evaluation.prediction_error:
                truth = get_ground_truth(labels, task.name)
                disagreements = task.metrics.find_disagreements(sample, truth, metadata, prediction, model.card.classes)
        else:
            prediction = model.predict(sample)
        is_approved = bool(metadata and metadata.status == "approved")
        descriptor = _compute_descriptor(sample, prediction)
        return ItemReview(prediction.uncertainty, descriptor, evaluation, is_approved, disagreements)

    items = project.list_task_items(task.name) if items is None else items
    report = BatchReport("Predicted", task.noun)
    results = progress_callback(parallel_map(review_item, items, worker_count=1), len(items))
    reviews = dict(report.collect_results(results))
    report_misses([review.evaluation for review in reviews.values() if review.evaluation], model, report)
    return reviews, report


def suggest_next_item(reviews: Mapping[Item, ItemReview], approved: set[Item]) -> Item | None:
    """Return the unapproved item with the highest product of uncertainty and distance from the `approved` items."""
    approved_descriptors = np.array([reviews[item].descriptor for item in approved if item in reviews])

    def compute_priority(item: Item) -> float:
        review = reviews[item]
        novelty = 1.0
        if len(approved_descriptors):
            novelty = np.linalg.norm(approved_descriptors - review.descriptor, axis=1).min()
        return float((review.uncertainty + _UNCERTAINTY_OFFSET) * novelty)

    return max((item for item in reviews if item not in approved), key=compute_priority, default=None)


def _compute_descriptor(sample: Sample, prediction: Prediction) -> np.ndarray:
    """Downsample a scan's normalised depth and valid mask, or the predicted grid of an image set."""
    if isinstance(sample, ImageSet):
        return resample_grid(prediction.probability, UNIT_CUBE, UNIT_CUBE, _GRID_DESCRIPTOR_RESOLUTION).ravel()
    scan = render_thumbnail_scan(sample)
    near, far = scan.depth_range
    images = ((scan.depth - near) / (far - near)).clip(0, 1), scan.valid.astype(np.float32)
    return np.concatenate(
        [cv2.resize(image, _SCAN_DESCRIPTOR_SIZE, interpolation=cv2.INTER_AREA).ravel() for image in images]
    )
