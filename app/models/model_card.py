"""A model's card: its task, its architecture, its training data and its scores."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.format_version import check_version
from scanmend.app.io.text import MAX_SIDECAR_MEGABYTES, read_text
from scanmend.app.utils.atomic_write import write_json

VERSION = 1
CARD_FILENAME = "card.json"
WEIGHTS_FILENAME = "weights.safetensors"
HASH_PREFIX_LENGTH = 16
"""The number of hexadecimal digits of a model's id, and of each hash in `training_sample_hashes`."""
_FIELDS_BY_KEY = {
    "task": "task",
    "threshold": "threshold",
    "description": "description",
    "architecture": "architecture",
    "inputs": "inputs",
    "classes": "classes",
    "parent": "parent",
    "training": "training",
    "data": "data",
    "credits": "credits",
    "scores": "scores",
    "seen": "training_sample_hashes",
}
"""The keys are stored in `card.json` and in ONNX files, so they stay as they are when a field is renamed."""


@dataclass(frozen=True)
class ModelCard:
    """The contents of `card.json`."""

    task: str
    threshold: float
    description: str = ""
    architecture: dict[str, Any] = field(default_factory=dict)
    inputs: str = ""
    classes: list[str] = field(default_factory=list)
    parent: str | None = None
    training: dict[str, Any] = field(default_factory=dict)
    """The command, the seed, the other hyperparameters and the duration of the training run."""
    data: list[str] = field(default_factory=list)
    credits: list[str] = field(default_factory=list)
    scores: dict[str, Any] = field(default_factory=dict)
    training_sample_hashes: dict[str, str] = field(default_factory=dict)
    """The label hash by content hash, for each item that this model or an ancestor was trained on."""


def encode_card(card: ModelCard) -> dict[str, Any]:
    """Return the JSON object that stores `card`, without the format version."""
    return {key: getattr(card, field_name) for key, field_name in _FIELDS_BY_KEY.items()}


def decode_card(content: Mapping[str, Any]) -> ModelCard:
    """Parse a result of `encode_card`, or raise `ValueError`."""
    if unknown_keys := content.keys() - _FIELDS_BY_KEY.keys():
        raise ValueError(f"the card has the unknown key {min(unknown_keys)!r}")
    if missing_keys := {"task", "threshold"} - content.keys():
        raise ValueError(f"the card has no key {min(missing_keys)!r}")
    card = ModelCard(**{_FIELDS_BY_KEY[key]: value for key, value in content.items()})
    if not 0 <= card.threshold <= 1:
        raise ValueError(f"the threshold {card.threshold} is not between 0 and 1")
    return card


def read_card(directory: Path) -> ModelCard:
    """Read the card of the model in `directory`."""
    path = directory / CARD_FILENAME
    with wrap_read_errors(path):
        content = json.loads(read_text(path, MAX_SIDECAR_MEGABYTES))
        check_version(path, content.pop("version"), VERSION)
        return decode_card(content)


def write_card(directory: Path, card: ModelCard) -> None:
    """Write `card` to the model directory `directory`."""
    write_json(directory / CARD_FILENAME, {"version": VERSION, **encode_card(card)})
