"""`Task` and its components: the interface that prediction, evaluation, training, import and export are written to.

A task's module is imported at every start, so its functions import their heavy dependencies themselves.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, cast

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import ItemKind, LayerType, MaskLayerType
from scanmend.app.core.point_cloud import PointCloud
from scanmend.app.core.prediction import Prediction
from scanmend.app.core.scan import Scan
from scanmend.app.core.scores import Scores, format_score_title
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project, Sample
from scanmend.app.review.disagreement import Disagreement, find_instance_disagreements, find_mask_disagreements

if TYPE_CHECKING:
    from scanmend.app.io.labels.entries import ExportContext, ExportFormat, Importer, Layers
    from scanmend.app.io.labels.sources import LabelSource
    from scanmend.app.tasks.prediction_options import PredictionOptions, SupportsPredict
    from scanmend.app.tasks.training_config import TrainingConfig
    from scanmend.app.tasks.workcell_filter import WorkcellFilter
    from scanmend.inference.networks.base import Network
    from scanmend.inference.networks.onnx_subgraph import OnnxSubgraph, StandaloneGraph
    from scanmend.inference.networks.subgraphs import SubgraphRunner

type Layer = tuple[np.ndarray, LayerMetadata]
type CloudPredictor = Callable[[PointCloud, Callable[[Any], Any]], Prediction]
"""Predicts for a cloud with a model's function, which it normally calls on virtual views of the cloud."""


def predict_directly(cloud: PointCloud, predict: Callable[[PointCloud], Prediction]) -> Prediction:
    """The `CloudPredictor` of a model that takes the cloud itself."""
    return predict(cloud)


class Metrics[Input, Output](ABC):
    """Scores predictions against ground truth. `truth` and `metadata` are those of the task's layer."""

    main_name: ClassVar[str]
    """The score that ranks models and items. Higher is better."""
    main_title: ClassVar[str]
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    """The names of the scores that measure an error."""

    def get_title(self, name: str) -> str:
        """Return the title of the score `name` in the window and in reports."""
        return self.main_title if name == self.main_name else format_score_title(name)

    @abstractmethod
    def compute_scores(self, item: Input, truth: np.ndarray, metadata: LayerMetadata, prediction: Output) -> Scores:
        """Return the scores of `prediction`, with the main score first."""

    def compute_slow_scores(self, truth: np.ndarray, metadata: LayerMetadata, prediction: Output) -> Scores:
        """Return further scores, which take too long to update after every edit."""
        return {}

    def compute_class_scores(
        self, item: Input, truth: np.ndarray, metadata: LayerMetadata, prediction: Output
    ) -> Scores:
        """Return the main score for each class in the ground truth."""
        return {}

    def compute_state(
        self, item: Input, truth: np.ndarray, metadata: LayerMetadata, prediction: Output, classes: Sequence[str]
    ) -> object:
        """Return one item's input to `aggregate_states`, or None. `classes` are those of the model."""
        return None

    def find_disagreements(
        self, item: Input, truth: np.ndarray, metadata: LayerMetadata, prediction: Output, classes: Sequence[str]
    ) -> list[Disagreement]:
        """Return the differences between `prediction` and `truth`. The default requires `item.valid` in their shape."""
        valid, result = cast(Scan, item).valid, cast(Prediction, prediction)
        if truth.dtype == MaskLayerType.dtype:
            return find_mask_disagreements(truth, result, valid)
        is_multiclass = len({*classes, *result.classes.values()}) > 1
        return find_instance_disagreements(truth, metadata.classes if is_multiclass else None, result, valid)

    def get_weight(self, state: object, metric: str, class_name: str | None = None) -> float:
        """Return the weight in a mean of `metric` of the item that has `state`, overall or for one class."""
        return 1

    def aggregate_states(self, states: Sequence[object]) -> Scores:
        """Return the scores that are not means over items, such as average precision."""
        return {}


@dataclass(frozen=True)
class Method[Input, Output]:
    """A model that has no weights of its own, such as a classical baseline."""

    description: str
    predict: Callable[[Input, PredictionOptions], Output]
    threshold: float = 0.5
    inputs: str = ""
    uses_part_model: bool = False
    """Whether `predict` requires `PredictionOptions.part_model`."""
    refines_part_model: bool = False
    """Whether it refines the part model's result with a scan's image. For any other item, the part model runs."""
    accepts_clouds: bool = False
    """Whether `predict` also takes a `PointCloud`. Otherwise it is given virtual views of one."""
    validate_options: Callable[[PredictionOptions], object] | None = None
    """Called when the model is loaded, so that unusable options are reported once and not for every item."""


class NetworkConfig(Protocol):
    """The fields of a model card that define its network."""

    @property
    def architecture(self) -> Mapping[str, object]: ...
    @property
    def classes(self) -> Sequence[str]: ...
    @property
    def threshold(self) -> float: ...


class NetworkComponent[Input, Output](ABC):
    """Builds, runs and exports a task's neural networks."""

    inputs: ClassVar[str]
    """The description of the network's inputs, for the card of a new model."""
    default_threshold: ClassVar[float]
    has_subgraphs: ClassVar[bool] = False
    """Whether `create_subgraph_predictor` is implemented, so that prediction does not load torch."""

    @abstractmethod
    def build_network(self, config: NetworkConfig) -> Network:
        """Return a network with random weights."""

    @abstractmethod
    def predict(self, network: Network, config: NetworkConfig, item: Input) -> Output:
        """Run `network`, a result of `build_network`, on `item`."""

    def create_subgraph_predictor(self, run: SubgraphRunner, config: NetworkConfig) -> Callable[[Input], Output]:
        """Return a function that predicts as `predict` does, and evaluates the network's subgraphs with `run`."""
        raise NotImplementedError

    def get_cloud_predictor(self) -> CloudPredictor | None:
        """Return the function that applies these networks to a cloud, or None for `Task.predict_cloud`."""
        return None

    def create_standalone_graph(self, network: Network, config: NetworkConfig) -> StandaloneGraph | None:
        """Return the whole model as one graph for ONNX export, or None to export `create_onnx_subgraph`."""
        return None

    def create_onnx_subgraph(self, network: Network) -> OnnxSubgraph | None:
        """Return the part of `network` that an ONNX export contains, or None if there is no such export."""
        return None

    def create_onnx_predictor(
        self, network: Network, run_exported: SubgraphRunner, config: NetworkConfig
    ) -> Callable[[Input], Output]:
        """Return a function that predicts with the subgraph from `create_onnx_subgraph`, which `run_exported` runs.

        Of `network`, only the subgraph's `external_modules` have trained weights.
        """
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Formats[Input, Output]:
    """The file formats of a task, in addition to those that all image layers share."""

    write_prediction: Callable[[Item, Input, Output, ExportContext], None] | None = None
    """Writes the files of `predict`. The default writes `STEM.LAYER.png`."""
    list_export_formats: Callable[[Project | None], Mapping[str, ExportFormat]] = lambda _: {}
    create_importer: Callable[[Project, LabelSource], Importer | None] = lambda *_: None
    """Returns an importer if the source has the task's layer in one of these formats."""


@dataclass(frozen=True, kw_only=True)
class Propagation:
    """Generates labels without a prediction."""

    label_views: Callable[[Project, Mapping[Item, Scan], Callable[[], SupportsPredict]], Iterator[Layer | None]]
    """Yields a layer, or None for no change, for each posed view of a scene. Argument 3 loads the part model."""
    derive_layers: Callable[[Project, Scan, np.ndarray, LayerMetadata], Layers] | None = None
    """Computes the layers of other tasks from this task's layer."""


class Renderer[Input, Output](Protocol):
    """Draws H x W x 3 RGB images for previews and reports."""

    def render_layer(self, item: Input, values: np.ndarray) -> np.ndarray:
        """Return an image of the layer's `values`."""

    def render_comparison(
        self, item: Input, truth: np.ndarray, metadata: LayerMetadata, prediction: Output
    ) -> list[np.ndarray]:
        """Return images of the ground truth, the prediction and the errors."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Task[Input: Sample, Output: Prediction]:
    """A layer type with the models that predict it. `Input` is `Scan` or `ImageSet`, as the layer type specifies."""

    layer_type: LayerType
    metrics: Metrics[Input, Output]
    decode_layer: Callable[[Input, np.ndarray, LayerMetadata, PredictionOptions], Output]
    """Converts a layer, or float probabilities, to a prediction. External models and files of predictions use it."""
    methods: Mapping[str, Method[Input, Output]] = field(default_factory=dict)
    """The models without weights, by name. The default model has the task's name."""
    apply_workcell: Callable[[Input, Output, WorkcellFilter], Output] | None = None
    """Corrects the prediction of any model with the work area and the reference depth."""
    predict_cloud: CloudPredictor | None = None
    """Applies any model of the task to a `PointCloud`. None rejects clouds."""
    network: NetworkComponent[Input, Output] | None = None
    load_training: Callable[[], TrainingConfig[Input, object]] | None = None
    formats: Formats[Input, Output] = field(default_factory=Formats)
    propagation: Propagation | None = None
    renderer: Renderer[Input, Output] | None = None
    """Required for image sets. The default draws the layer over the scan."""

    @property
    def name(self) -> str:
        """The name of the task, of its layer and of its default model."""
        return self.layer_type.name

    @property
    def noun(self) -> str:
        """The word for one of the task's items in messages."""
        return self.layer_type.item_kind.value

    @property
    def uses_image_sets(self) -> bool:
        """Whether the task's items are image sets."""
        return self.layer_type.item_kind is ItemKind.IMAGE_SET

    def require_network(self) -> NetworkComponent[Input, Output]:
        """Return `network`, or raise `ScanmendError` if the task has none."""
        if self.network is None:
            raise ScanmendError(f"The task {self.name} has no network.")
        return self.network

    def require_training(self) -> TrainingConfig[Input, object]:
        """Return the result of `load_training`, or raise `ScanmendError` if the task cannot be trained."""
        if self.load_training is None:
            raise ScanmendError(f"The task {self.name} needs no training.")
        return self.load_training()
