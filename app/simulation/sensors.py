"""Sensor presets.

Lengths are in footprints (the width of a pixel at the working distance), so a preset is independent of the scene's
scale.
"""

from dataclasses import dataclass, replace

import numpy as np

from scanmend.app.core.camera import Camera


@dataclass(frozen=True)
class Sensor:
    """The resolution, geometry and noise model of a depth sensor."""

    width: int
    height: int
    focal_length: float
    """In pixels."""
    baseline: float
    """The distance from camera to projector, as a fraction of the working distance."""
    noise: float
    """Standard deviation of depth, in footprints."""
    depth_step: float
    """Depth quantisation, in footprints."""
    noise_correlation_px: float
    """The correlation length of noise and dropouts."""
    lateral_jitter_px: float
    """The displacement of contours by block matching."""

    @property
    def shape(self) -> tuple[int, int]:
        """The image's height and width in pixels."""
        return self.height, self.width

    @property
    def camera(self) -> Camera:
        """The pinhole camera, with its principal point at the image centre."""
        return Camera.from_focal_length(self.shape, self.focal_length)

    def sample_variant(self, rng: np.random.Generator) -> Sensor:
        """Return a copy with a randomly scaled focal length, baseline and noise model."""
        factors = np.exp(rng.uniform(-1, 1, 5) * (0.15, 0.4, 0.6, 0.4, 0.4)).tolist()
        names = ("focal_length", "baseline", "noise", "depth_step", "lateral_jitter_px")
        return replace(
            self, **{name: getattr(self, name) * factor for name, factor in zip(names, factors, strict=True)}
        )


SENSORS = {
    "industrial": Sensor(
        1032, 772, 1120, baseline=0.3, noise=0.2, depth_step=0, noise_correlation_px=1, lateral_jitter_px=0
    ),
    "industrial-binned": Sensor(
        516, 386, 560, baseline=0.3, noise=0.12, depth_step=0, noise_correlation_px=1, lateral_jitter_px=0
    ),
    "industrial-hd": Sensor(
        2064, 1544, 2240, baseline=0.3, noise=0.3, depth_step=0, noise_correlation_px=1, lateral_jitter_px=0
    ),
    "consumer-dots": Sensor(
        640, 480, 540, baseline=0.09, noise=0.45, depth_step=1.2, noise_correlation_px=2.5, lateral_jitter_px=0.9
    ),
    "consumer-stereo": Sensor(
        848, 480, 620, baseline=0.09, noise=0.9, depth_step=0.6, noise_correlation_px=6, lateral_jitter_px=1.1
    ),
}

_PRESET_PROBABILITIES = (0.3, 0.23, 0.03, 0.32, 0.12)


def select_sensor(name: str, rng: np.random.Generator) -> Sensor:
    """Return the preset `name`, or for "mixed" a variant of a random preset."""
    return (
        SENSORS[str(rng.choice(list(SENSORS), p=_PRESET_PROBABILITIES))].sample_variant(rng)
        if name == "mixed"
        else SENSORS[name]
    )
