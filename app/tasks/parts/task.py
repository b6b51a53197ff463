"""The part task: instance segmentation of the objects in a scan."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import PARTS
from scanmend.app.core.prediction import InstancePrediction
from scanmend.app.core.scan import Scan
from scanmend.app.core.scores import Scores
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.tasks.base import Layer, Method, Metrics, NetworkComponent, NetworkConfig, Propagation, Task
from scanmend.app.tasks.cloud_prediction import predict_instances_in_views
from scanmend.app.tasks.decoding import decode_instances
from scanmend.app.tasks.parts import metrics
from scanmend.app.tasks.prediction_options import PredictionOptions, SupportsPredict

if TYPE_CHECKING:
    from scanmend.app.tasks.training_config import TrainingConfig
    from scanmend.app.tasks.workcell_filter import WorkcellFilter
    from scanmend.inference.networks.base import Network
    from scanmend.inference.networks.onnx_subgraph import OnnxSubgraph
    from scanmend.inference.networks.subgraphs import SubgraphRunner

COLOUR_MODEL_NAME = "parts-colour"
SAM_INPUTS = "depth, picture, SAM"
"""The `inputs` of a model that requires the download of SAM."""
_PROPAGATION_THRESHOLD = 0.05
"""The minimum score of the segments that propagated masks are aligned with."""
_MIN_RETAINED_FRACTION = 0.5
"""An instance is removed if the workcell leaves less than this fraction of its pixels."""


class PartMetrics(Metrics[Scan, InstancePrediction]):
    """Overlap and boundary scores for each scan, and average precision over all scans."""

    main_name = "overlap_f"
    main_title = "Overlap F"

    def compute_scores(
        self, item: Scan, truth: np.ndarray, metadata: LayerMetadata, prediction: InstancePrediction
    ) -> Scores:
        return metrics.score_parts(truth, prediction.values, item.valid)

    def compute_class_scores(
        self, item: Scan, truth: np.ndarray, metadata: LayerMetadata, prediction: InstancePrediction
    ) -> Scores:
        return metrics.compute_overlap_by_class(truth, metadata.classes, prediction.values, item.valid)

    def compute_state(
        self,
        item: Scan,
        truth: np.ndarray,
        metadata: LayerMetadata,
        prediction: InstancePrediction,
        classes: Sequence[str],
    ) -> object:
        # A model with a single class is scored class-agnostically.
        is_multiclass = len({*classes, *prediction.classes.values()}) > 1
        return metrics.compute_metric_state(truth, metadata.classes if is_multiclass else None, prediction, item.valid)

    def aggregate_states(self, states: Sequence[object]) -> Scores:
        return metrics.aggregate_metric_states(cast(Sequence[metrics.PartMetricState], states))


class PartNetworks(NetworkComponent[Scan, InstancePrediction]):
    """The instance segmentation network."""

    inputs = "depth, normals"
    default_threshold = 0.2
    has_subgraphs = True

    def build_network(self, config: NetworkConfig) -> Network:
        from scanmend.inference.parts.network import PartNetwork

        arguments: dict[str, Any] = dict(config.architecture)
        return PartNetwork(**arguments, classes=len(config.classes))

    def predict(self, network: Network, config: NetworkConfig, item: Scan) -> InstancePrediction:
        return _predict_instances(cast(Any, network).predict, config, item)

    def create_subgraph_predictor(
        self, run: SubgraphRunner, config: NetworkConfig
    ) -> Callable[[Scan], InstancePrediction]:
        from scanmend.inference.parts.predictor import PartPredictor

        has_linker, has_image_input = (bool(config.architecture.get(key)) for key in ("linker", "image"))
        predictor = PartPredictor(run, len(config.classes) > 1, has_linker, has_image_input)
        return partial(_predict_instances, predictor.predict, config)

    def create_onnx_subgraph(self, network: Network) -> OnnxSubgraph:
        from scanmend.inference.parts.onnx_export import describe_unet_subgraph

        return describe_unet_subgraph(cast(Any, network))

    def create_onnx_predictor(
        self, network: Network, run_exported: SubgraphRunner, config: NetworkConfig
    ) -> Callable[[Scan], InstancePrediction]:
        from scanmend.inference.parts.onnx_export import create_hybrid_runner

        return self.create_subgraph_predictor(create_hybrid_runner(cast(Any, network), run_exported), config)


def _predict_instances(
    segment_depth: Callable[..., tuple[np.ndarray, ...]], config: NetworkConfig, scan: Scan
) -> InstancePrediction:
    instance_ids, scores, class_indices = segment_depth(scan.depth, scan.camera.focal_length, scan.picture)
    class_names = dict(enumerate((config.classes[index] for index in class_indices), 1))
    return InstancePrediction(instance_ids, config.threshold, class_names, dict(enumerate(scores.tolist(), 1)))


def _segment_with_colour(scan: Scan, options: PredictionOptions) -> InstancePrediction:
    from scanmend.app.tasks.parts.colour_predictor import segment_with_colour

    assert options.part_model
    return segment_with_colour(scan, options.part_model)


def _segment_by_clustering(scan: Scan, _options: PredictionOptions) -> InstancePrediction:
    from scanmend.app.tasks.parts.baselines import segment_by_clustering

    return segment_by_clustering(scan)


def _apply_workcell(scan: Scan, prediction: InstancePrediction, workcell: WorkcellFilter) -> InstancePrediction:
    """Remove the pixels outside the work area or on the empty workcell, and the instances that were mostly there."""
    retained_ids = prediction.candidate_ids * ~workcell.compute_excluded_mask(scan)
    original_sizes, retained_sizes = (
        np.bincount(instance_ids.ravel(), minlength=len(prediction.scores) + 1)
        for instance_ids in (prediction.candidate_ids, retained_ids)
    )
    retained_ids[(retained_sizes < _MIN_RETAINED_FRACTION * original_sizes)[retained_ids]] = 0
    return InstancePrediction.from_instance_ids(
        retained_ids, prediction.threshold, prediction.classes, prediction.scores
    )


def _load_training() -> TrainingConfig[Scan, object]:
    from scanmend.app.tasks.parts.dataset import TRAINING

    return TRAINING


def _label_views(
    project: Project, views: Mapping[Item, Scan], load_part_model: Callable[[], SupportsPredict]
) -> Iterator[Layer | None]:
    """Propagate the approved parts, with the same ids and classes in every view."""
    from scanmend.app.multiview.propagation import propagate_parts
    from scanmend.app.tasks.approved_views import read_approved_layers

    approved_layers = read_approved_layers(project, views, PARTS.name)
    layers_by_index = {[*views].index(item): layer for item, layer in approved_layers.items()}
    predict = partial(load_part_model().predict, options=PredictionOptions(threshold=_PROPAGATION_THRESHOLD))
    return iter(propagate_parts(list(views.values()), layers_by_index, lambda scan: predict(scan).values))


PART_TASK = Task[Scan, InstancePrediction](
    layer_type=PARTS,
    metrics=PartMetrics(),
    decode_layer=decode_instances,
    methods={
        COLOUR_MODEL_NAME: Method(
            "Uses the colour image too, with SAM, for flat and thin parts",
            _segment_with_colour,
            threshold=PartNetworks.default_threshold,
            inputs=SAM_INPUTS,
            uses_part_model=True,
            refines_part_model=True,
        ),
        "clustering": Method("Baseline: plane removal, then clustering", _segment_by_clustering),
    },
    apply_workcell=_apply_workcell,
    predict_cloud=predict_instances_in_views,
    network=PartNetworks(),
    load_training=_load_training,
    propagation=Propagation(label_views=_label_views),
)
