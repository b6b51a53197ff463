"""The artefact network's training data."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from scanmend.app.simulation.fringe.stream import FringeStream
from scanmend.app.tasks.artefacts.calibration import calibrate_threshold
from scanmend.app.tasks.scan_examples import ScanStream, add_rehearsal_scan, create_labelled_example
from scanmend.app.tasks.training_config import MeshCollections, TrainingConfig
from scanmend.inference.training.examples import Example
from scanmend.inference.training.loading import ExamplePool

_SCENE_POOL_SIZE = 10


class _FringeMix(BaseModel):
    """The keys that this task adds to a recipe's `[data]` table."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)

    fringe: float = Field(default=0, ge=0, le=1)
    """The fraction of close-ups from the fringe simulation. The rest are whole scenes with painted faults."""
    scene_reuse: int = Field(default=1, gt=0)
    """How many times more often a whole scene is used than a close-up. It has many times the pixels."""


class ArtefactStream:
    """Simulate a new scan at each call, by a recipe's `data` table."""

    def __init__(self, data: dict[str, Any], meshes: MeshCollections) -> None:
        self._mix = _FringeMix.model_validate(data)
        self._scenes = ExamplePool(
            ScanStream(self._mix.model_extra or {}, meshes), _SCENE_POOL_SIZE, self._mix.scene_reuse
        )
        self._close_ups = FringeStream(meshes.get("cad", ()), meshes.get("everyday", ()))

    def __call__(self, rng: np.random.Generator) -> Example:
        if rng.random() < self._mix.fringe:
            return self._close_ups(rng)
        example = self._scenes(rng)
        # Painted faults are all far from the surface.
        return replace(example, parts=None, errors=np.broadcast_to(np.float32(np.inf), example.depth.shape))


TRAINING = TrainingConfig(
    create_example=create_labelled_example,
    create_simulator=ArtefactStream,
    add_rehearsal_item=add_rehearsal_scan,
    rehearsal_learning_rate=0.003,
    architecture={"sheets": True},
    calibrate_threshold=calibrate_threshold,
)
