"""Training examples for the scan networks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

_IMAGE_FIELDS = ("depth", "intensity", "artefacts", "parts", "confidence", "errors", "picture")


@dataclass(frozen=True, eq=False)
class Example:
    """The H x W images of one labelled scan. `depth` is in metres and `focal_length` in pixels."""

    depth: np.ndarray
    focal_length: float
    intensity: np.ndarray | None = None
    artefacts: np.ndarray | None = None
    parts: np.ndarray | None = None
    classes: np.ndarray | None = None
    """For each part id, the index of its class, or -1."""
    is_rehearsal: bool = False
    """Whether this is a rehearsal example, whose targets may come from the teacher network instead of the labels."""
    confidence: np.ndarray | None = None
    """The scanner's confidence, on any scale."""
    errors: np.ndarray | None = None
    """Each point's distance to the true surface in pixel footprints, for simulated scans."""
    picture: np.ndarray | None = None
    """The H x W grey or H x W x 3 RGB image of a real scan. Simulated images are too unlike real ones to learn from."""

    def map_images(self, transform: Callable[[np.ndarray], np.ndarray]) -> Example:
        """Return a copy with `transform` applied to every image."""
        images = {name: getattr(self, name) for name in _IMAGE_FIELDS}
        transformed = {
            name: np.ascontiguousarray(transform(image)) for name, image in images.items() if image is not None
        }
        return replace(self, **transformed)  # type: ignore[arg-type]

    def flip_randomly(self, rng: np.random.Generator, transpose_probability: float = 0.3) -> Example:
        """Return a randomly flipped and transposed copy, which is a valid scan of the mirrored scene."""
        y_step, x_step, is_transposed = rng.choice([-1, 1]), rng.choice([-1, 1]), rng.random() < transpose_probability
        return self.map_images(lambda image: (image.swapaxes(0, 1) if is_transposed else image)[::y_step, ::x_step])


type Sampler[Sample] = Callable[[np.random.Generator], Sample]
