"""Training examples for the scan networks, from labelled scans and from the simulator."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from scanmend.app.core.labels import Labels, get_ground_truth
from scanmend.app.core.layer_types import ARTEFACTS, PARTS
from scanmend.app.core.parts import DEFAULT_CLASS
from scanmend.app.core.scan import Scan
from scanmend.app.project.label_store import LabelStore
from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.simulation.output import format_scan_name, save_simulated_scan
from scanmend.app.simulation.randomisation.layouts import DEFAULT_LAYOUT_WEIGHTS, LayoutKind
from scanmend.app.simulation.randomisation.mesh_pool import MeshPool
from scanmend.app.simulation.randomisation.stream import RandomisedScanStream, create_simulated_example
from scanmend.app.tasks.training_config import REHEARSAL_SEED, ExampleContext, MeshCollections
from scanmend.inference.label_values import ANY_PART
from scanmend.inference.training.examples import Example


def create_labelled_example(scan: Scan, labels: Labels, context: ExampleContext) -> Example:
    """Create an example from the approved, current layers of `labels`. A class not in `classes` gets index -1."""
    approved_layers = [layer for layer, metadata in labels.metadata.items() if metadata.status == "approved"]
    layers = {
        layer: get_ground_truth(labels, layer) for layer in approved_layers if layer not in labels.outdated_layers
    }
    class_indices = None
    if PARTS.name in layers:
        class_names = labels.metadata[PARTS.name].classes
        instance_ids = layers[PARTS.name]
        class_indices = np.full(int(instance_ids.max(initial=0, where=instance_ids < ANY_PART)) + 1, -1)
        for instance_id in range(1, len(class_indices)):
            class_name = class_names.get(instance_id, DEFAULT_CLASS)
            class_indices[instance_id] = context.classes.index(class_name) if class_name in context.classes else -1
    return Example(
        scan.depth,
        scan.camera.focal_length,
        scan.intensity,
        layers.get(ARTEFACTS.name),
        layers.get(PARTS.name),
        class_indices,
        confidence=scan.confidence,
        picture=None if any(metadata.origin == "synthetic" for metadata in labels.metadata.values()) else scan.picture,
    )


class ScanMix(BaseModel):
    """The `[data]` table of a recipe for scans."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    world: float = Field(default=1, ge=0, le=1)
    """The fraction of domain-randomised scans. The rest are simulated from `heaps`."""
    small: bool = False
    """Whether domain-randomised scans have the part network's working resolution."""
    layouts: dict[LayoutKind, PositiveFloat] = Field(default=DEFAULT_LAYOUT_WEIGHTS, min_length=1)
    """The relative frequency of each kind of domain-randomised scene."""
    heaps: list[SimulationConfig] = Field(default=[SimulationConfig(sensor="mixed", generic=True)], min_length=1)
    """Simulations as in `scanmend synth`. Each scan uses a random one, with the `cad` meshes half of the time."""


class ScanStream:
    """A sampler of simulated scans. `data` is a `ScanMix`, and the keys of `meshes` are fields of `MeshPool`."""

    def __init__(self, data: dict[str, Any], meshes: MeshCollections) -> None:
        if unknown_names := meshes.keys() - {category.name for category in fields(MeshPool)}:
            raise ValueError(
                f"[meshes] has the key {min(unknown_names)!r}, but only cad, everyday and furniture are valid"
            )
        self._mix = ScanMix.model_validate(data)
        self._cad_paths = meshes.get("cad", ())
        self._randomised_stream = RandomisedScanStream(
            MeshPool(**meshes), is_downsampled=self._mix.small, layout_weights=self._mix.layouts
        )

    def __call__(self, rng: np.random.Generator) -> Example:
        if rng.random() < self._mix.world:
            return self._randomised_stream(rng)
        config = self._mix.heaps[rng.integers(len(self._mix.heaps))]
        mesh_paths = self._cad_paths if rng.random() < 0.5 else ()
        return create_simulated_example(
            replace(config, seed=int(rng.integers(2**62)), meshes=mesh_paths).simulate_scan(0)
        )


def add_rehearsal_scan(directory: Path, index: int) -> None:
    """Simulate the rehearsal scan at `index` into `directory`, unless it is already there."""
    if not LabelStore.from_directory(directory).has_record(f"{format_scan_name(index)}.npy"):
        config = SimulationConfig(seed=REHEARSAL_SEED, sensor="mixed", parts=(1, 40), generic=True, fine=index % 2 == 1)
        save_simulated_scan(directory, format_scan_name(index), config.simulate_scan(index))
