"""Named scores, such as an IoU."""

from collections.abc import Sequence

import numpy as np

Scores = dict[str, float]

_SCORE_TITLES = {
    "iou": "IoU",
    "foreground_iou": "Foreground IoU",
    "overlap_precision": "Precision",
    "overlap_recall": "Recall",
    "box_ap": "Box AP",
    "mask_ap": "Mask AP",
    "adds_precision": "ADD-S precision",
    "mssd_recall": "MSSD recall",
    "mspd_recall": "MSPD recall",
    "vsd_recall": "VSD recall",
    "rms": "RMS error",
    "f_score": "F-score",
    "chamfer": "Chamfer distance",
}


def format_score_title(name: str) -> str:
    """Return the title of the score `name` for a reader, such as "Mask AP" for "mask_ap"."""
    return _SCORE_TITLES.get(name) or name.replace("_", " ").capitalize()


def compute_ratio(numerator: float | np.integer, denominator: float | np.integer) -> float:
    """Return `numerator / denominator`, or 1 if `denominator` is 0: an empty prediction of nothing is correct."""
    return float(numerator / denominator) if denominator else 1.0


def average_scores(rows: Sequence[Scores]) -> Scores:
    """Return the mean of each score, over those of `rows` that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
