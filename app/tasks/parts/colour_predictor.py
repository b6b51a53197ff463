"""The `parts-colour` model: SAM corrects the part model's masks where the depth leaves them in doubt."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from scanmend.app.core.prediction import InstancePrediction
from scanmend.app.core.scan import Scan
from scanmend.app.editing.sam_predictor import SamPredictor
from scanmend.app.io.sam_weights import load_sam
from scanmend.app.tasks.parts.colour.config import ColourConfig
from scanmend.app.tasks.parts.colour.fusion import fuse_boundaries
from scanmend.app.tasks.parts.colour.geometry import Geometry
from scanmend.app.tasks.parts.colour.prompting import GridPrompter
from scanmend.app.tasks.parts.colour.selection import InstanceSelector
from scanmend.app.tasks.parts.colour.splitting import split_merged_parts
from scanmend.app.tasks.prediction_options import SupportsPredict

if TYPE_CHECKING:
    from scanmend.inference.sam.model import Sam

DEFAULT_CONFIG = ColourConfig()
_INPUT_SIZE, _LARGE_INPUT_SIZE = 640, 896
_MAX_SMALL_SCAN_SIZE = 1280
"""A scan with more rows or columns is encoded at `_LARGE_INPUT_SIZE`."""


@dataclass
class _ScanCache:
    """The results for one scan, which the model and the Click tool share."""

    lock: threading.RLock = field(default_factory=threading.RLock)
    sam_predictor: SamPredictor | None = None
    part_model: SupportsPredict | None = None
    prediction: InstancePrediction | None = None


_caches: WeakKeyDictionary[Scan, _ScanCache] = WeakKeyDictionary()


def get_sam_predictor(scan: Scan, sam: Sam | None = None) -> SamPredictor:
    """Return the predictor for the colour image of `scan`, which `sam`, by default `load_sam()`, encodes only once."""
    assert scan.picture is not None
    cache = _caches.setdefault(scan, _ScanCache())
    with cache.lock:
        if cache.sam_predictor is None:
            input_size = _INPUT_SIZE if max(scan.shape) <= _MAX_SMALL_SCAN_SIZE else _LARGE_INPUT_SIZE
            cache.sam_predictor = SamPredictor(sam or load_sam(), scan.picture, input_size)
        return cache.sam_predictor


def segment_with_colour(scan: Scan, part_model: SupportsPredict) -> InstancePrediction:
    """Run `part_model` on `scan`, and correct its masks with SAM. The result is cached for as long as `scan` lives."""
    cache = _caches.setdefault(scan, _ScanCache())
    with cache.lock:
        if cache.prediction is None or cache.part_model is not part_model:
            parts = part_model.predict(scan)
            assert isinstance(parts, InstancePrediction)
            cache.prediction = refine_with_sam(scan, parts, partial(get_sam_predictor, scan))
            cache.part_model = part_model
        return cache.prediction


def refine_with_sam(
    scan: Scan, parts: InstancePrediction, get_sam: Callable[[], SamPredictor], config: ColourConfig = DEFAULT_CONFIG
) -> InstancePrediction:
    """Split, merge and adjust the `parts` that are above their threshold. The others remain as candidates."""
    if not parts.values[scan.valid].any():
        return parts
    geometry = Geometry(scan, parts, config)
    prompter = GridPrompter(get_sam, geometry, config)
    split_merged_parts(geometry, prompter, config)
    refined = fuse_boundaries(geometry, InstanceSelector(geometry, prompter, config).select_instances(), config)
    is_weak_candidate = (refined.candidate_ids == 0) & (parts.values == 0) & (parts.candidate_ids > 0)
    offset = len(refined.scores)
    return InstancePrediction.from_instance_ids(
        np.where(is_weak_candidate, parts.candidate_ids + offset, refined.candidate_ids),
        parts.threshold,
        {**refined.classes, **{offset + part_id: name for part_id, name in parts.classes.items()}},
        {**refined.scores, **{offset + part_id: score for part_id, score in parts.scores.items()}},
    )
