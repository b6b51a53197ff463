import numpy as np

from scanmend.inference.poses.appearance import penalise_lookalikes
from scanmend.inference.poses.occupancy import Hypothesis
from scanmend.inference.poses.scene import convert_to_lab


def compute_scores(steel_logits, plastic_logits):
    """Return the scores of dark instances with a highlight, then of white ones."""
    image = convert_to_lab(np.array([[20] * 7 + [250] * 3, [200] * 10], np.uint8))
    instances = [
        Hypothesis(0, np.eye(4), logit, 10 * row + np.arange(10), np.ones(10), 1)
        for row, logits in enumerate((steel_logits, plastic_logits))
        for logit in logits
    ]
    return np.array([instance.score for instance in penalise_lookalikes(instances, image)])


def test_penalise_lookalikes_rejects_weaker_group_of_other_colour():
    assert (compute_scores([2.5] * 8 + [0], [0.5] * 4) > 0.25).tolist() == [True] * 9 + [False] * 4


def test_penalise_lookalikes_keeps_equally_good_group_of_other_colour():
    assert compute_scores([3] * 8, [3] * 5).min() > 0.85
