"""Initialise a training run from its last checkpoint, or from the weights of a parent model."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.models.model import Model
from scanmend.app.models.model_card import ModelCard
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.inference.networks.base import Network
from scanmend.inference.training import distributed
from scanmend.inference.training.loop import Trainer

_STATE_FILENAME = "state.safetensors"


class Checkpoint:
    """The weights, the optimiser state and the schedule position, in one file that is replaced atomically.

    `settings` is a JSON value that identifies the run. A checkpoint with other settings is not restored.
    """

    def __init__(self, directory: Path, settings: object) -> None:
        self._path = directory / _STATE_FILENAME
        self._settings = json.dumps(settings, sort_keys=True)

    def save_state(self, trainer: Trainer, **notes: Any) -> None:
        """Save the state of `trainer`, with the JSON values `notes`."""
        metadata = {"settings": self._settings, "notes": json.dumps(notes)}
        write_bytes(self._path, safetensors.torch.save(trainer.get_state(), metadata))

    def restore_state(self, trainer: Trainer) -> dict[str, Any]:
        """Restore `trainer` and return the saved notes, or return an empty dictionary if this run has no checkpoint."""
        state, notes = distributed.broadcast_from_rank_zero(({}, {}) if distributed.get_rank() else self._read_state())
        if state:
            trainer.load_state(state)
        return notes

    def is_from_other_run(self) -> bool:
        """Return whether a checkpoint exists whose settings differ from this run's."""
        return self._path.exists() and self._read_metadata()["settings"] != self._settings

    def _read_metadata(self) -> dict[str, str]:
        with wrap_read_errors(self._path), safetensors.safe_open(self._path, "pt") as file:
            return {name: file.metadata()[name] for name in ("settings", "notes")}

    def _read_state(self) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        if not self._path.exists() or self.is_from_other_run():
            return {}, {}
        with wrap_read_errors(self._path):
            # Read into memory, because Windows cannot replace a memory-mapped file.
            return safetensors.torch.load(self._path.read_bytes()), json.loads(self._read_metadata()["notes"])


def inherit_weights(network: Network, card: ModelCard, parent: Model, excluded_modules: Collection[str] = ()) -> None:
    """Copy the weights of `parent` into `network`, which `card` describes.

    The top-level `excluded_modules` keep their weights, as do the neutral modules that `parent` lacks, and the class
    head if the classes differ.
    """
    if parent.network is None:
        raise ScanmendError(f"{parent.name} has no trainable network. Start from a model directory or from scratch.")
    excluded = {*excluded_modules, *(() if parent.card.classes == card.classes else ("classify",))}
    excluded |= {name for name in network.neutral_modules if getattr(parent.network, name, None) is None}

    def get_shapes(weights: dict[str, torch.Tensor]) -> dict[str, torch.Size]:
        return {name: weight.shape for name, weight in weights.items() if name.partition(".")[0] not in excluded}

    weights = parent.network.state_dict()
    if get_shapes(weights) != get_shapes(network.state_dict()):
        raise ScanmendError(
            f"{parent.name} has a different architecture than the training settings specify. Train from scratch."
        )
    network.load_state_dict({name: weights[name] for name in get_shapes(weights)}, strict=False)
