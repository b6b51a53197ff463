"""Export a model to an ONNX file."""

from functools import partial
from pathlib import Path
from typing import Any

from scanmend.app.core.errors import ScanmendError
from scanmend.app.models.model import Model
from scanmend.app.models.model_card import ModelCard
from scanmend.app.tasks.registry import get_task
from scanmend.app.workflows.outputs import write_file


def export_onnx(model: Model, path: Path) -> None:
    """Write the network and the card of `model` to `path`. An existing file is replaced only if Scanmend wrote it."""
    if model.network is None:
        raise ScanmendError(f"{model.name} is not a network, so it cannot be exported to ONNX.")
    write_file(None, path, partial(_encode_network, model.network, model.card))


def _encode_network(network: Any, card: ModelCard) -> bytes:
    from scanmend.app.models.onnx_export import encode_single_graph, encode_standalone_graph

    component = get_task(card.task).require_network()
    if graph := component.create_standalone_graph(network, card):
        return encode_standalone_graph(graph, card)
    if subgraph := component.create_onnx_subgraph(network):
        return encode_single_graph(network, subgraph, card)
    raise ScanmendError(f"The task {card.task} has no ONNX export.")
