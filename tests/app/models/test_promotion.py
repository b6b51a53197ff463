from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from scanmend.app.models.model_card import ModelCard
from scanmend.app.models.promotion import compute_required_gain, describe_validation, get_rejection_reason


def create_card(*scene_gains):
    """Return a card whose validation scenes have one view for each gain over a parent score of 0.6."""
    names = [[f"{scene}/{view}" for view in range(len(gains))] for scene, gains in enumerate(scene_gains)]
    held_out = {
        name: {"before": 0.6, "after": 0.6 + gain}
        for scene_names, gains in zip(names, scene_gains, strict=True)
        for name, gain in zip(scene_names, gains, strict=True)
    }
    after = fmean(scores["after"] for scores in held_out.values())
    return ModelCard(
        "parts", 0.5, scores={"before": 0.6, "after": after, "held_out": held_out, "validation_scenes": names}
    )


def test_get_rejection_reason_accepts_consistent_gain():
    assert get_rejection_reason(create_card([0.1], [0.12, 0.1], [0.08])) is None


@pytest.mark.parametrize(
    ("scene_gains", "expected"),
    [
        ([[0.33]], "this run had 1"),
        ([[0.3] * 10, [0.3] * 10], "this run had 2"),
        ([[0.3], [-0.05], [0.0]], "within the noise"),
        ([[0.001]] * 5, "within the noise"),
        ([[0.1] * 20, [-0.1], [-0.1]], "no higher"),
    ],
)
def test_get_rejection_reason_rejects_insufficient_gain_or_scenes(scene_gains, expected):
    assert expected in get_rejection_reason(create_card(*scene_gains))


def test_get_rejection_reason_rejects_card_without_scene_record():
    card = create_card([0.1], [0.1], [0.1])
    del card.scores["validation_scenes"]
    assert get_rejection_reason(card)
    assert describe_validation(card) == "Overlap F on 3 held-out scans: 0.600 before, 0.700 after."


@pytest.mark.parametrize("count", [3, 4, 10, 60])
def test_compute_required_gain_matches_t_test(count):
    gains = np.random.default_rng(0).normal(0, 0.2, count)
    expected = stats.t.ppf(0.95, count - 1) * stats.sem(gains)
    assert compute_required_gain(gains.tolist()) == pytest.approx(expected, rel=0.005)
