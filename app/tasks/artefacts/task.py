"""The artefact task: a mask of the points that a scanner measured where there is no surface."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import ARTEFACTS
from scanmend.app.core.prediction import MaskPrediction
from scanmend.app.core.scan import Scan
from scanmend.app.core.scores import Scores
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.tasks.artefacts import baselines
from scanmend.app.tasks.artefacts.cloud_predictor import predict_cloud_artefacts
from scanmend.app.tasks.artefacts.metrics import score_artefacts
from scanmend.app.tasks.base import (
    CloudPredictor,
    Layer,
    Method,
    Metrics,
    NetworkComponent,
    NetworkConfig,
    Propagation,
    Task,
)
from scanmend.app.tasks.cloud_prediction import predict_mask_in_views
from scanmend.app.tasks.decoding import decode_mask

if TYPE_CHECKING:
    from scanmend.app.tasks.training_config import TrainingConfig
    from scanmend.app.tasks.workcell_filter import WorkcellFilter
    from scanmend.inference.networks.base import Network
    from scanmend.inference.networks.onnx_subgraph import StandaloneGraph
    from scanmend.inference.networks.subgraphs import SubgraphRunner


class ArtefactMetrics(Metrics[Scan, MaskPrediction]):
    """Pixel-wise scores of a mask, over the pixels that have a point and known ground truth."""

    main_name = "iou"
    main_title = "IoU"

    def compute_scores(
        self, item: Scan, truth: np.ndarray, metadata: LayerMetadata, prediction: MaskPrediction
    ) -> Scores:
        return score_artefacts(truth, prediction.values, item.valid)


class ArtefactNetworks(NetworkComponent[Scan, MaskPrediction]):
    """The coarse network, with a refinement stage if the architecture has the key "refinement"."""

    inputs = "depth, optional intensity and confidence"
    default_threshold = 0.5
    has_subgraphs = True

    def build_network(self, config: NetworkConfig) -> Network:
        from scanmend.inference.artefacts.coarse.network import CoarseNetwork
        from scanmend.inference.artefacts.refinement.network import TwoStageNetwork

        arguments: dict[str, Any] = dict(config.architecture)
        return (TwoStageNetwork if "refinement" in arguments else CoarseNetwork)(**arguments)

    def predict(self, network: Network, config: NetworkConfig, item: Scan) -> MaskPrediction:
        return _predict_mask(cast(Any, network).predict, config.threshold, item)

    def create_subgraph_predictor(self, run: SubgraphRunner, config: NetworkConfig) -> Callable[[Scan], MaskPrediction]:
        from scanmend.inference.artefacts.coarse.predictor import CoarsePredictor
        from scanmend.inference.artefacts.refinement.predictor import TwoStagePredictor

        coarse = CoarsePredictor(run, bool(config.architecture.get("sheets")))
        predictor = TwoStagePredictor(coarse) if "refinement" in config.architecture else coarse
        return partial(_predict_mask, predictor.predict, config.threshold)

    def get_cloud_predictor(self) -> CloudPredictor:
        return predict_cloud_artefacts

    def create_standalone_graph(self, network: Network, config: NetworkConfig) -> StandaloneGraph:
        from scanmend.inference.artefacts.onnx_graph.export import describe_graph

        return describe_graph(cast(Any, network), config.threshold)


def _predict_mask(compute_probability: Callable[..., np.ndarray], threshold: float, scan: Scan) -> MaskPrediction:
    probability = compute_probability(scan.depth, scan.camera.focal_length, scan.intensity, scan.confidence)
    return MaskPrediction(probability, threshold)


def _apply_workcell(scan: Scan, prediction: MaskPrediction, workcell: WorkcellFilter) -> MaskPrediction:
    """Mark the points behind the empty workcell's surface, where nothing is visible, as artefacts."""
    _, is_behind = workcell.compare_with_reference(scan)
    return replace(prediction, probability=np.maximum(prediction.probability, is_behind))


def _load_training() -> TrainingConfig[Scan, object]:
    from scanmend.app.tasks.artefacts.dataset import TRAINING

    return TRAINING


def _label_views(_project: Project, views: Mapping[Item, Scan], _load_part_model: object) -> Iterator[Layer]:
    from scanmend.app.multiview.consensus import label_views

    return ((values, LayerMetadata("multi-view")) for values in label_views(list(views.values())))


ARTEFACT_TASK = Task[Scan, MaskPrediction](
    layer_type=ARTEFACTS,
    metrics=ArtefactMetrics(),
    decode_layer=decode_mask,
    methods={
        "statistical": Method(
            "Baseline: points unusually far from their neighbours",
            lambda scan, _: baselines.detect_statistical_outliers(scan),
            accepts_clouds=True,
        ),
        "radius": Method(
            "Baseline: points with few neighbours within a radius",
            lambda scan, _: baselines.detect_radius_outliers(scan),
            accepts_clouds=True,
        ),
        "components": Method(
            "Baseline: small connected components",
            lambda scan, _: baselines.detect_small_components(scan),
            accepts_clouds=True,
        ),
    },
    apply_workcell=_apply_workcell,
    predict_cloud=predict_mask_in_views,
    network=ArtefactNetworks(),
    load_training=_load_training,
    propagation=Propagation(label_views=_label_views),
)
