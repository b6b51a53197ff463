"""Decide from a card's validation scores whether a trained model replaces its parent."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from scanmend.app.core.counts import format_count
from scanmend.app.models.model_card import ModelCard
from scanmend.app.tasks.registry import get_task

MIN_VALIDATION_SCENES = 3
MIN_TOTAL_SCENES = 3 * MIN_VALIDATION_SCENES
"""The scene count from which training holds out `MIN_VALIDATION_SCENES`."""
MIN_SCORE_GAIN = 0.005
_T_QUANTILE_SERIES = (1.6449, 1.5238, 1.4202, 0.9830, 0.4339)
"""Student's 95% quantile in powers of 1 / degrees of freedom (Cornish-Fisher); SciPy is too slow to import here."""


def get_rejection_reason(card: ModelCard) -> str | None:
    """Return why the model of `card` must not become current automatically, or None if it may."""
    if card.scores.get("before") is None or card.scores.get("after") is None:
        return "The model was not compared with a parent model."
    item_scores = card.scores["held_out"]
    scene_gains = [
        fmean(item_scores[name]["after"] - item_scores[name]["before"] for name in names)
        for names in card.scores.get("validation_scenes", ())
    ]
    if len(scene_gains) < MIN_VALIDATION_SCENES:
        return (
            f"Replacing a model requires {MIN_VALIDATION_SCENES} independent validation scenes, and this run had "
            f"{len(scene_gains)}. That takes {MIN_TOTAL_SCENES} approved scenes, of which "
            f"{MIN_VALIDATION_SCENES + 1} are new to the parent model and not just accepted predictions."
        )
    mean_gain, required_gain = fmean(scene_gains), compute_required_gain(scene_gains)
    if mean_gain <= 0:
        return "The model scores no higher than its parent, averaged over the validation scenes."
    if mean_gain < required_gain:
        return (
            f"The mean gain of {mean_gain:.3f} is within the noise of {len(scene_gains)} validation scenes, which "
            f"require {required_gain:.3f}. Approve more scenes, or train for longer."
        )
    return None


def compute_required_gain(gains: Sequence[float]) -> float:
    """Return the mean that 3 or more paired score `gains` need in a one-sided t-test at the 5% level."""
    quantile = sum(term / (len(gains) - 1) ** power for power, term in enumerate(_T_QUANTILE_SERIES))
    return max(quantile * stdev(gains) / math.sqrt(len(gains)), MIN_SCORE_GAIN)


def describe_validation(card: ModelCard) -> str:
    """Summarise the validation scores of `card` in one sentence."""
    task = get_task(card.task)
    before, after = card.scores.get("before"), card.scores.get("after")
    if after is None:
        return (
            "The model has no validation score. That takes three approved scenes, of which two are new to the "
            "parent model and not just accepted predictions. Views of one arrangement count as one scene."
        )
    change = f"{after:.3f}" if before is None else f"{before:.3f} before, {after:.3f} after"
    item_count, scene_count = len(card.scores["held_out"]), len(card.scores.get("validation_scenes", ()))
    scenes = f" of {format_count(scene_count, 'scene')}" if 0 < scene_count < item_count else ""
    return f"{task.metrics.main_title} on {format_count(item_count, f'held-out {task.noun}')}{scenes}: {change}."
