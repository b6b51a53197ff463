"""The document of all views of a scene, shown together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from scanmend.app.core.counts import format_count
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_types import get_layer_type
from scanmend.app.core.merged_cloud import MergedCloud
from scanmend.app.core.prediction import MaskPrediction, Prediction
from scanmend.app.editing.merged_labels import MergedLabels
from scanmend.app.io.items import Item
from scanmend.app.models.model import Model
from scanmend.app.multiview.loading import assign_poses, group_views
from scanmend.app.project.label_writer import LabelWriter
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import parallel_map
from scanmend.app.utils.progress import ProgressCallback
from scanmend.app.visualization.overlays import get_instance_colour
from scanmend.widgets.session.documents import CloudDocument, Document, PointDocument, ScanDocument, load_document


@dataclass(eq=False)
class MergedDocument(CloudDocument):
    """The merged cloud of `views`. Its `item` is the view that was current when it opened."""

    labels: MergedLabels
    cloud: MergedCloud
    views: list[ScanDocument] = field(kw_only=True)
    is_coloured_by_view: bool = field(kw_only=True)

    @property
    def item_documents(self) -> Sequence[Document]:
        return self.views

    @property
    def changed_documents(self) -> Sequence[Document]:
        return [self.views[view_index] for view_index in self.labels.changed_views]

    @property
    def title(self) -> str:
        return f"{format_count(len(self.views), 'view')} together"

    def describe_labels(self, layer: str) -> str:
        statuses = Counter(
            "outdated"
            if layer in labels.outdated_layers
            else labels.metadata[layer].status
            if layer in labels.metadata
            else "without labels"
            for labels in self.labels.view_labels
        )
        return " · ".join([self.title, *(f"{count} {status}" for status, count in sorted(statuses.items()))])

    def format_status_text(self, pixel: int | None) -> str:
        text = super().format_status_text(pixel)
        if pixel is None or pixel >= len(self.cloud.points):
            return text
        return f"{text}     in {self.views[self.cloud.find_view(pixel)].item.name}"

    def predict(self, model: Model) -> Prediction:
        """Predict a mask on each view's grid, as for that view alone. Instances need ids that all views share."""
        if get_layer_type(model.card.task).has_instances:
            return model.predict(self.cloud)
        probability = np.empty(self.cloud.shape, np.float32)
        for view_index, view in enumerate(self.views):
            prediction = model.predict(view.scan)
            probability[self.cloud.get_span(view_index)] = self.cloud.gather_values(view_index, prediction.probability)
        return MaskPrediction(probability, prediction.threshold)

    def mark_unlabelled(self, layer: str, values: np.ndarray) -> bool:
        labelled_views = self.labels.list_labelled_views(layer)
        for view_index in set(range(len(self.views))).difference(labelled_views):
            values[self.cloud.get_span(view_index)] = get_layer_type(layer).unknown_value
        return bool(labelled_views)

    def draw_base_image(self, display_mode: str) -> np.ndarray:
        if not self.is_coloured_by_view:
            return super().draw_base_image(display_mode)
        # Pale colours, so that labels remain distinct.
        colours = np.array([(*get_instance_colour(index + 1), 255) for index in range(len(self.views))]) // 2 + 128
        return np.repeat(colours.astype(np.uint8), np.diff(self.cloud.offsets), axis=0)


def load_merged_document(
    project: Project,
    item: Item,
    items: Sequence[Item],
    writer: LabelWriter | None,
    report: BatchReport,
    progress_callback: ProgressCallback,
    *,
    display_mode: str,
    has_poses: bool,
    refine: bool,
    is_coloured_by_view: bool,
) -> MergedDocument:
    """Load those of `items` that show the scene of `item`. Views that are left out go to `report`."""
    if has_poses:
        scene = next(scene for scene in group_views(project, items, progress_callback) if item in scene)
        if len(scene) < len(items):
            report.notes.append(f"Left out {len(items) - len(scene)} that show other scenes from the same position.")
        items = scene
    load = partial(load_document, project, writer=writer, display_mode=display_mode)
    results = report.collect_results(progress_callback(parallel_map(load, items), len(items)), count=False)
    documents = {view_item: document for view_item, document in results if isinstance(document, PointDocument)}
    scans = {view_item: document.sample for view_item, document in documents.items()}
    posed_scans = assign_poses(project, scans, report, refine=refine, progress_callback=progress_callback)
    if not posed_scans:
        raise ScanmendError(report.errors[0] if report.errors else "These scans have no points.")
    report.completed_count = len(posed_scans)
    views = [view for view in documents.values() if view.item in posed_scans and isinstance(view, ScanDocument)]
    cloud = MergedCloud.from_views([*posed_scans.values()])
    document = MergedDocument(
        item,
        MergedLabels(cloud, [view.labels for view in views]),
        np.empty(0),
        cloud,
        display_mode=display_mode,
        input_stamp="",
        views=views,
        is_coloured_by_view=is_coloured_by_view,
    )
    return replace(document, base_image=document.draw_base_image(display_mode))
