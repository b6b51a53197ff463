"""The pose task: the 6D pose of each part, given its CAD mesh. The layer has the poses and their visible masks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import POSES
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.app.core.scan import Scan
from scanmend.app.core.scores import Scores
from scanmend.app.core.view_planning import render_main_view
from scanmend.app.io.images import encode_png
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.review.disagreement import Disagreement, find_instance_disagreements
from scanmend.app.tasks.base import Formats, Layer, Method, Metrics, Propagation, Task
from scanmend.app.tasks.decoding import get_threshold
from scanmend.app.tasks.prediction_options import PredictionOptions

if TYPE_CHECKING:
    from scanmend.app.io.labels.entries import ExportContext, ExportFormat, Importer, Layers
    from scanmend.app.io.labels.sources import LabelSource
    from scanmend.app.tasks.poses.mesh_library import MeshLibrary
    from scanmend.app.tasks.poses.metrics import MatchCounts
    from scanmend.app.tasks.poses.prediction import PosePrediction

DEFAULT_THRESHOLD = 0.3


class PoseMetrics(Metrics[Scan, "PosePrediction"]):
    """The recall scores of the BOP challenge, and ADD-S."""

    main_name = "adds_recall"
    main_title = "ADD-S recall"

    def compute_scores(
        self, item: Scan, truth: np.ndarray, metadata: LayerMetadata, prediction: PosePrediction
    ) -> Scores:
        return self.aggregate_states([_count_matches(item, metadata, prediction)])

    def compute_class_scores(
        self, item: Scan, truth: np.ndarray, metadata: LayerMetadata, prediction: PosePrediction
    ) -> Scores:
        counts_by_name = _count_matches(item, metadata, prediction)
        return {name: counts.scores[self.main_name] for name, counts in counts_by_name.items() if counts.instance_count}

    def compute_state(
        self, item: Scan, truth: np.ndarray, metadata: LayerMetadata, prediction: PosePrediction, classes: Sequence[str]
    ) -> object:
        return _count_matches(item, metadata, prediction)

    def find_disagreements(
        self, item: Scan, truth: np.ndarray, metadata: LayerMetadata, prediction: PosePrediction, classes: Sequence[str]
    ) -> list[Disagreement]:
        from scanmend.app.tasks.poses.disagreement import find_wrong_poses

        mask_disagreements = find_instance_disagreements(truth, metadata.classes, prediction, item.valid)
        return mask_disagreements + find_wrong_poses(item, truth, metadata, prediction)

    def get_weight(self, state: object, metric: str, class_name: str | None = None) -> float:
        """Return the denominator of `metric`, so that a weighted mean equals the result of `aggregate_states`."""
        return sum(
            counts.estimate_count if metric == "adds_precision" else counts.instance_count
            for name, counts in cast("dict[str, MatchCounts]", state).items()
            if class_name in (None, name)
        )

    def aggregate_states(self, states: Sequence[object]) -> Scores:
        """Weight every instance equally, whichever scan it is in, as BOP does."""
        from scanmend.app.tasks.poses.metrics import MatchCounts

        scan_counts = cast(Sequence[dict[str, MatchCounts]], states)
        return sum((counts for by_object in scan_counts for counts in by_object.values()), MatchCounts()).scores


def _count_matches(scan: Scan, metadata: LayerMetadata, prediction: PosePrediction) -> dict[str, MatchCounts]:
    """Return the counts by the display name of each mesh."""
    from scanmend.app.tasks.poses.layer import get_poses
    from scanmend.app.tasks.poses.metrics import MatchCounts, count_matches_by_object

    library, counts_by_name = prediction.library, defaultdict[str, MatchCounts](MatchCounts)
    for name, counts in count_matches_by_object(scan, library, get_poses(metadata), list(prediction)).items():
        counts_by_name[library[name].display_name] += counts
    return dict(counts_by_name)


def _open_library(options: PredictionOptions) -> MeshLibrary:
    from scanmend.app.tasks.poses.mesh_library import open_mesh_library

    return open_mesh_library(options.cad_path, options.mesh_settings)


def _estimate_poses(scan: Scan, options: PredictionOptions) -> PosePrediction:
    from scanmend.app.tasks.poses.predictor import estimate_poses
    from scanmend.app.tasks.poses.unit_check import estimate_with_unit_check

    part_model, threshold = options.part_model, get_threshold(options)
    assert part_model
    excluded_mask = options.workcell.compute_excluded_mask(scan) if options.workcell else None
    return estimate_with_unit_check(
        scan,
        _open_library(options),
        lambda library: estimate_poses(scan, library, part_model, threshold, excluded_mask),
    )


def _decode_layer(
    scan: Scan, _values: np.ndarray, metadata: LayerMetadata, options: PredictionOptions
) -> PosePrediction:
    from scanmend.app.tasks.poses.layer import get_poses
    from scanmend.app.tasks.poses.prediction import PosePrediction

    return PosePrediction.from_poses(scan, _open_library(options), get_poses(metadata), get_threshold(options))


def _predict_cloud(cloud: PointCloud, predict_scan: Callable[[Scan], PosePrediction]) -> PosePrediction:
    """Estimate the poses in the main view of `cloud`, and return them in its local frame."""
    view = render_main_view(cloud)
    prediction, pixels = predict_scan(view.scan), view.locate_points(cloud.points)
    instance_ids = prediction.candidate_ids.take(pixels) * ((pixels >= 0) & cloud.valid)
    return _transform_poses(replace(prediction, candidate_ids=instance_ids), view.pose)


def _transform_poses(prediction: PosePrediction, transform: np.ndarray) -> PosePrediction:
    return replace(
        prediction, hypotheses=tuple(replace(pose, pose=transform @ pose.pose) for pose in prediction.hypotheses)
    )


def _write_prediction(item: Item, scan: ScanOrCloud, prediction: PosePrediction, output: ExportContext) -> None:
    from scanmend.app.tasks.poses.formats import encode_poses, find_scan_to_robot
    from scanmend.app.tasks.poses.importer import POSES_SUFFIX
    from scanmend.app.tasks.scan_renderer import ScanRenderer

    if isinstance(scan, PointCloud):
        prediction = _transform_poses(prediction, scan.source_transform)
    scan_to_robot = find_scan_to_robot(output.camera_to_robot, scan, output)
    output.write_file(item.stem + POSES_SUFFIX, encode_poses(prediction.metadata, prediction.library, scan_to_robot))
    output.notes |= dict.fromkeys([*prediction.library.describe_unused_files(), *prediction.notes])
    if output.preview:
        preview = ScanRenderer(POSES).render_layer(scan, prediction.values)
        output.write_file(f"{item.stem}.poses.preview.png", encode_png(preview))


def _list_export_formats(project: Project | None) -> Mapping[str, ExportFormat]:
    from scanmend.app.tasks.poses.formats import PoseExporter

    return PoseExporter(project).list_formats()


def _create_importer(project: Project, source: LabelSource) -> Importer | None:
    from scanmend.app.tasks.poses.importer import create_pose_importer

    return create_pose_importer(project, source)


def _label_views(project: Project, views: Mapping[Item, Scan], _load_part_model: object) -> Iterator[Layer | None]:
    """Propagate the approved poses to each view whose depth is consistent with them."""
    from scanmend.app.tasks.approved_views import read_approved_layers
    from scanmend.app.tasks.poses.mesh_library import open_project_library
    from scanmend.app.tasks.poses.propagation import PosePropagator

    library = open_project_library(project, next(iter(views)).path)
    approved_layers = read_approved_layers(project, views, POSES.name)
    propagator = PosePropagator(library, [(views[item], metadata) for item, (_, metadata) in approved_layers.items()])
    return (None if item in approved_layers else propagator.label_view(scan) for item, scan in views.items())


def _derive_layers(project: Project, scan: Scan, values: np.ndarray, metadata: LayerMetadata) -> Layers:
    from scanmend.app.tasks.poses.derived_layers import derive_layers
    from scanmend.app.tasks.poses.mesh_library import open_project_library

    return derive_layers(scan, open_project_library(project, scan.path), values, metadata)


POSE_TASK: Task[Scan, PosePrediction] = Task(
    layer_type=POSES,
    metrics=PoseMetrics(),
    decode_layer=_decode_layer,
    methods={
        POSES.name: Method(
            "Fits your CAD meshes to a scan, with no training",
            _estimate_poses,
            threshold=DEFAULT_THRESHOLD,
            uses_part_model=True,
            validate_options=_open_library,
        )
    },
    predict_cloud=_predict_cloud,
    formats=Formats(
        write_prediction=_write_prediction, list_export_formats=_list_export_formats, create_importer=_create_importer
    ),
    propagation=Propagation(label_views=_label_views, derive_layers=_derive_layers),
)
