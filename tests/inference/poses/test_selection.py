import numpy as np
import pytest

from scanmend.inference.poses.occupancy import Hypothesis
from scanmend.inference.poses.selection import adjust_marginal_instances


def compute_logits(logits, depth_fit=0.5):
    instances = [Hypothesis(0, np.eye(4), logit, np.arange(4), np.ones(4), 1, depth_fit) for logit in logits]
    return [instance.logit for instance in adjust_marginal_instances(instances)]


def test_adjust_marginal_instances_only_beside_confident_ones():
    assert compute_logits([3] * 5 + [2, 0]) == [3] * 5 + [2, -1]
    assert compute_logits([1] * 5 + [0]) == [1] * 5 + [0]
    assert compute_logits([3, 3, 0]) == [3, 3, 0]


def test_adjust_marginal_instances_raises_copies_that_depth_does_not_resolve():
    assert compute_logits([0, 0, 0, -1], depth_fit=0) == pytest.approx([0.7, 0.7, 0.7, -0.3])
    assert compute_logits([0, 0, 0, -1]) == [0, 0, 0, -1]
    assert compute_logits([0, 0, -1, -1], depth_fit=0) == [0, 0, -1, -1]
