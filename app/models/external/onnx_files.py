"""Load an ONNX file as a model: an export of Scanmend, or a third-party graph with an interface card."""

import base64
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.prediction import Prediction
from scanmend.app.io.text import MAX_SIDECAR_MEGABYTES, read_text
from scanmend.app.models.external.external_data import read_self_contained_model
from scanmend.app.models.external.onnx_interface import InterfaceCard
from scanmend.app.models.external.outputs import convert_outputs
from scanmend.app.models.external.ultralytics import UltralyticsCard, UltralyticsInterface, is_ultralytics_export
from scanmend.app.models.model import Model
from scanmend.app.models.model_card import HASH_PREFIX_LENGTH, ModelCard, decode_card
from scanmend.app.models.network_model import build_network, wrap_onnx_predictor
from scanmend.app.models.onnx_metadata import CARD_KEY, EXTERNAL_WEIGHTS_KEY
from scanmend.app.models.onnx_runtime import create_session, run_session
from scanmend.app.tasks.prediction_options import PredictionOptions
from scanmend.app.tasks.registry import get_task

_INPUT_DTYPES = {"tensor(double)": np.float64, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
"""An input of any other ONNX type is given as float32."""


def load_onnx(path: Path) -> Model:
    """Load the ONNX file at `path`. A third-party file needs an `InterfaceCard`, embedded or in a JSON sidecar file."""
    with wrap_read_errors(path):
        content = read_self_contained_model(path)
        session = create_session(content, os.environ.get("SCANMEND_DEVICE", "cpu"))
        model_id = hashlib.sha256(content).hexdigest()[:HASH_PREFIX_LENGTH]
        metadata = session.get_modelmeta().custom_metadata_map
        if EXTERNAL_WEIGHTS_KEY in metadata:
            card = decode_card(json.loads(metadata[CARD_KEY]))
            predict = _create_single_graph_predictor(path, session, card, metadata[EXTERNAL_WEIGHTS_KEY])
            return wrap_onnx_predictor(path.name, model_id, card, predict)
    card_path, card_text = path.with_suffix(".json"), metadata.get(CARD_KEY)
    with wrap_read_errors(card_path):
        if card_text is None and card_path.is_file():
            card_text = read_text(card_path, MAX_SIDECAR_MEGABYTES)
        is_ultralytics = is_ultralytics_export(metadata) and "outputs" not in json.loads(card_text or "{}")
    if is_ultralytics:
        return _load_ultralytics_model(path, model_id, session, card_text or "{}")
    if card_text is None:
        raise ScanmendError(
            f"{path.name} needs a card that names its inputs and outputs. Add {card_path.name} to the same directory."
        )
    return _load_third_party_model(path, model_id, session, card_text)


def _create_single_graph_predictor(
    path: Path, session: Any, card: ModelCard, encoded_weights: str
) -> Callable[[Any], Prediction]:
    """Combine the graph in `session` with a torch network of which only the external modules have trained weights."""
    import safetensors.torch

    network = build_network(card).cpu()
    network.load_state_dict(safetensors.torch.load(base64.b64decode(encoded_weights)), strict=False)
    component = get_task(card.task).require_network()
    subgraph = component.create_onnx_subgraph(network)
    if subgraph is None:
        raise ValueError(f"the metadata key {EXTERNAL_WEIGHTS_KEY} is not valid for the task {card.task}")
    input_names = list(subgraph.example_inputs)

    def run_subgraph(_name: str, /, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        with _wrap_runtime_errors(path):
            return run_session(session, dict(zip(input_names, inputs, strict=True)))

    return component.create_onnx_predictor(network, run_subgraph, card)


def _load_ultralytics_model(path: Path, model_id: str, session: Any, card_text: str) -> Model:
    with wrap_read_errors(path):
        interface = UltralyticsInterface.from_metadata(session.get_modelmeta().custom_metadata_map)
    with wrap_read_errors(path.with_suffix(".json")):
        sidecar = UltralyticsCard.model_validate_json(card_text)
        if len(sidecar.classes) not in (0, len(interface.classes)):
            raise ValueError(f"`classes` has {len(sidecar.classes)} names, but the model has {len(interface.classes)}")
    card = ModelCard(sidecar.task, sidecar.threshold, sidecar.description, classes=sidecar.classes or interface.classes)
    graph_input = session.get_inputs()[0]

    def predict_sample(sample: Any, _options: PredictionOptions) -> Prediction:
        images = interface.compute_input(sample).astype(_INPUT_DTYPES.get(graph_input.type, np.float32))
        with _wrap_runtime_errors(path):
            detections, prototypes = session.run(None, {graph_input.name: images})
            outputs = interface.decode_outputs(detections, prototypes, sample.shape)
        return convert_outputs(path.name, card, sample, outputs)

    return Model(path.name, model_id, card, predict_sample)


def _load_third_party_model(path: Path, model_id: str, session: Any, card_text: str) -> Model:
    required_names = [tensor.name for tensor in session.get_inputs()]
    input_dtypes = {
        tensor.name: _INPUT_DTYPES.get(tensor.type, np.float32)
        for tensor in (*session.get_inputs(), *session.get_overridable_initializers())
    }
    output_names = [tensor.name for tensor in session.get_outputs()]
    with wrap_read_errors(path.with_suffix(".json")):
        interface = InterfaceCard.model_validate_json(card_text)
        if not {*required_names} <= interface.inputs.keys() <= input_dtypes.keys():
            raise ValueError(
                f"the inputs of {path.name} are {', '.join(required_names)}, not {', '.join(interface.inputs)}"
            )
        if unknown_names := {*interface.outputs.values()} - {*output_names}:
            raise ValueError(
                f"the outputs of {path.name} are {', '.join(sorted(output_names))}, not {min(unknown_names)}"
            )
    card = ModelCard(
        get_task(interface.task).name, interface.threshold, interface.description, classes=interface.classes
    )

    def predict_sample(sample: Any, _options: PredictionOptions) -> Prediction:
        feeds = {name: values.astype(input_dtypes[name]) for name, values in interface.compute_inputs(sample).items()}
        with _wrap_runtime_errors(path):
            outputs = interface.select_outputs(dict(zip(output_names, session.run(None, feeds), strict=True)), sample)
        return convert_outputs(path.name, card, sample, outputs)

    return Model(path.name, model_id, card, predict_sample)


@contextmanager
def _wrap_runtime_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors have no common base class
        raise ScanmendError(f"The model {path.name} failed: {' '.join(str(error).split())}") from error
