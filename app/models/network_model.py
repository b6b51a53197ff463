"""Models that are neural networks, and their directories. Only safetensors and JSON are ever loaded."""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.prediction import Prediction
from scanmend.app.models.model import Model
from scanmend.app.models.model_card import HASH_PREFIX_LENGTH, WEIGHTS_FILENAME, ModelCard, read_card, write_card
from scanmend.app.models.onnx_runtime import OnnxSubgraphRunner
from scanmend.app.project.project import Sample
from scanmend.app.tasks.prediction_options import PredictionOptions
from scanmend.app.tasks.registry import get_task
from scanmend.app.utils.atomic_write import write_bytes

if TYPE_CHECKING:
    from scanmend.inference.networks.base import Network

_mps_lock = threading.Lock()
"""torch is not thread-safe on Apple GPUs."""


@dataclass(frozen=True, eq=False)
class _NetworkRunner:
    """Predicts with a network. When unpickled, it rebuilds the network on the best device of that machine."""

    name: str
    card: ModelCard
    load_network: Callable[[], Network] | None
    predict_with_subgraphs: Callable[[Sample], Prediction] | None = None
    """If set, replaces the torch network."""

    def __call__(self, item: Sample, _options: PredictionOptions) -> Prediction:
        if self.predict_with_subgraphs:
            return self.predict_with_subgraphs(item)
        assert self.load_network
        network = self.load_network()
        with _mps_lock if network.device.type == "mps" else nullcontext():
            return get_task(self.card.task).require_network().predict(network, self.card, item)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.load_network is None:
            raise ScanmendError(
                f"The ONNX model {self.name} cannot be sent to another machine. Use its model directory."
            )
        return _restore_runner, (self.name, self.card, _encode_weights(self.load_network()))


def _restore_runner(name: str, card: ModelCard, content: bytes) -> _NetworkRunner:
    network = _decode_network(card, content)
    return _NetworkRunner(name, card, lambda: network)


def _create_model(model_id: str, runner: _NetworkRunner) -> Model:
    predict_cloud = get_task(runner.card.task).require_network().get_cloud_predictor()
    return Model(runner.name, model_id, runner.card, runner, runner.load_network, predict_cloud=predict_cloud)


def wrap_network(name: str, model_id: str, card: ModelCard, network: Network) -> Model:
    """Return a model that predicts with `network` itself, so that later weight updates affect it."""
    return _create_model(model_id, _NetworkRunner(name, card, lambda: network))


def wrap_onnx_predictor(name: str, model_id: str, card: ModelCard, predict: Callable[[Sample], Prediction]) -> Model:
    """Return a model that calls `predict`, which runs an ONNX file. The model has no torch network."""
    return _create_model(model_id, _NetworkRunner(name, card, None, predict))


def build_network(card: ModelCard) -> Network:
    """Return the network that `card` describes, with random weights, on the best available device."""
    from scanmend.inference.networks.devices import move_to_device, select_device

    return move_to_device(get_task(card.task).require_network().build_network(card), select_device())


def read_model(directory: Path) -> Model:
    """Read the model in `directory`. Subgraphs run on the CPU with ONNX Runtime, unless another device is set."""
    name, card = directory.name, read_card(directory)
    with wrap_read_errors(directory / WEIGHTS_FILENAME):
        content = (directory / WEIGHTS_FILENAME).read_bytes()
    model_id = hashlib.sha256(content).hexdigest()[:HASH_PREFIX_LENGTH]

    @cache
    def load_network() -> Network:
        with wrap_read_errors(directory / WEIGHTS_FILENAME):
            return _decode_network(card, content)

    component, predict_with_subgraphs = get_task(card.task).require_network(), None
    if component.has_subgraphs and os.environ.get("SCANMEND_DEVICE", "cpu") == "cpu":
        runner = OnnxSubgraphRunner(card.task, f"{model_id} {card.architecture} {len(card.classes)}", load_network)
        if runner.is_cached:
            runner.preload_sessions()
        else:
            load_network()  # a damaged model is reported now
        predict_with_subgraphs = component.create_subgraph_predictor(runner, card)
    else:
        load_network()
    return _create_model(model_id, _NetworkRunner(name, card, load_network, predict_with_subgraphs))


def write_model(directory: Path, card: ModelCard, network: Network) -> None:
    """Write the weights of `network`, and then `card`, to `directory`."""
    write_bytes(directory / WEIGHTS_FILENAME, _encode_weights(network))
    write_card(directory, card)


def _encode_weights(network: Network) -> bytes:
    import safetensors.torch

    tensors = {key: tensor.detach().cpu().contiguous() for key, tensor in network.state_dict().items()}
    return safetensors.torch.save(tensors)


def _decode_network(card: ModelCard, content: bytes) -> Network:
    import safetensors.torch

    try:
        network = build_network(card)
    except (TypeError, AttributeError) as error:  # the card's JSON supplies the network's arguments
        raise ValueError(f"the architecture in card.json is not a known network ({error})") from error
    weights = safetensors.torch.load(content)
    actual_shapes, expected_shapes = (
        {key: tuple(tensor.shape) for key, tensor in tensors.items()} for tensors in (weights, network.state_dict())
    )
    for key in sorted(actual_shapes | expected_shapes):
        actual, expected = actual_shapes.get(key), expected_shapes.get(key)
        if actual != expected:
            stored = "is missing" if actual is None else f"has shape {actual}"
            required = "no such tensor" if expected is None else f"shape {expected}"
            raise ValueError(f"tensor {key!r} {stored}, but card.json requires {required}")
    network.load_state_dict(weights)
    return network
