"""An endless stream of labelled, domain-randomised scans."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from scanmend.app.simulation.artefact_models import ARTEFACT_MODELS
from scanmend.app.simulation.filters import add_dropouts, apply_consumer_filters
from scanmend.app.simulation.random_fields import sample_log_uniform, sample_noise_field
from scanmend.app.simulation.randomisation.cameras import place_sensor, sample_downsampled_sensor
from scanmend.app.simulation.randomisation.layouts import DEFAULT_LAYOUT_WEIGHTS, LayoutKind, SceneLayout, sample_layout
from scanmend.app.simulation.randomisation.mesh_pool import MeshPool
from scanmend.app.simulation.scanner import SimulatedScan, scan_scene
from scanmend.app.simulation.sensors import SENSORS
from scanmend.inference.label_values import ARTEFACT, UNKNOWN_PART
from scanmend.inference.parts.features import find_nearest_valid_pixels
from scanmend.inference.training.examples import Example

Random = np.random.Generator
_VIEWS_PER_LAYOUT = 4
"""A layout is reused, because dropping the parts takes longer than scanning them."""
_MIN_VALID_FRACTION = 0.08


class RandomisedScanStream:
    """A sampler of scans. With `is_downsampled`, they have the part network's working resolution and filtered depth."""

    def __init__(
        self,
        mesh_pool: MeshPool,
        *,
        is_downsampled: bool,
        layout_weights: Mapping[LayoutKind, float] = DEFAULT_LAYOUT_WEIGHTS,
    ) -> None:
        self._layout_weights = layout_weights
        self._mesh_pool = mesh_pool
        self._is_downsampled = is_downsampled
        self._layout: SceneLayout | None = None
        self._view_count = 0

    def __call__(self, rng: Random) -> Example:
        """Sample the next example."""
        while True:
            if self._layout is None or self._view_count % _VIEWS_PER_LAYOUT == 0:
                self._layout = sample_layout(self._mesh_pool, self._layout_weights, rng)
            self._view_count += 1
            if example := self._scan_layout(self._layout, rng):
                return example

    def _scan_layout(self, layout: SceneLayout, rng: Random) -> Example | None:
        """Scan `layout` with a random sensor. Return None if too few pixels have depth."""
        is_consumer = rng.random() < layout.consumer_probability
        if self._is_downsampled:
            sensor = sample_downsampled_sensor(is_consumer, rng)
        else:
            names = ("consumer-dots", "consumer-stereo") if is_consumer else ("industrial", "industrial-binned")
            sensor = SENSORS[str(rng.choice(names))].sample_variant(rng)
        artefact_fraction = sample_log_uniform(0.0003, 0.06, rng)
        simulated = scan_scene(
            place_sensor(layout, sensor, rng), sensor, artefact_fraction, tuple(ARTEFACT_MODELS), rng, rng
        )
        if simulated.scan.valid.mean() < _MIN_VALID_FRACTION:
            return None
        example = create_simulated_example(simulated)
        if not self._is_downsampled:
            return example
        example = _apply_sensor_filters(example, layout.smear_probability if is_consumer else None, rng)
        return _crop_background(example, rng) if rng.random() < layout.crop_probability else example


def create_simulated_example(simulated: SimulatedScan) -> Example:
    """Convert `simulated` to a training example in which every part has class 0."""
    scan = simulated.scan
    classes = np.zeros(len(simulated.scene.parts) + 1, int)
    classes[0] = -1
    return Example(scan.depth, scan.camera.focal_length, scan.intensity, simulated.artefacts, simulated.parts, classes)


def _apply_sensor_filters(example: Example, smear_probability: float | None, rng: Random) -> Example:
    """Apply a camera's post-processing. A filled-in point takes the part id of the nearest valid pixel."""
    assert example.parts is not None
    is_artefact = example.artefacts == ARTEFACT
    depth = example.depth * ~is_artefact if rng.random() < 0.5 else example.depth
    parts = np.where(is_artefact, 0, example.parts).ravel()[find_nearest_valid_pixels(depth)[0]]
    if smear_probability is not None:
        depth = apply_consumer_filters(depth, example.focal_length, smear_probability, rng)
    depth = add_dropouts(depth, rng).astype(np.float32)
    return replace(example, depth=depth, artefacts=None, parts=np.where(depth > 0, parts, UNKNOWN_PART))


def _crop_background(example: Example, rng: Random) -> Example:
    """Remove all or most of the points that are not on parts, unless that leaves too few."""
    assert example.parts is not None
    is_removed = (example.parts == 0) & (sample_noise_field(example.depth.shape, 25, rng) < rng.uniform(1, 6))
    depth = example.depth * ~is_removed
    if np.count_nonzero(depth) < _MIN_VALID_FRACTION * depth.size:
        return example
    return replace(example, depth=depth, parts=np.where(is_removed, UNKNOWN_PART, example.parts))
