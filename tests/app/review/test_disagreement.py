import numpy as np
import pytest

from scanmend.app.core.prediction import InstancePrediction, MaskPrediction
from scanmend.app.review.disagreement import compute_suspicion, find_instance_disagreements, find_mask_disagreements


def parse_ids(text):
    return np.array([[int(character) for character in text]], np.uint16)


@pytest.mark.parametrize(
    ("truth", "predicted", "kinds"),
    [
        ("11112222", "22221111", []),
        ("11112222", "11110000", ["missed"]),
        ("11110000", "11112222", ["false"]),
        ("11112222", "11111111", ["merged"]),
        ("11111111", "11112222", ["split"]),
        ("11111000", "00111110", ["wrong boundary"]),
        ("33330000", "11110000", ["wrong class"]),
        ("00000000", "00000000", []),
    ],
)
def test_find_instance_disagreements_names_kind(truth, predicted, kinds):
    ids = parse_ids(predicted)
    prediction = InstancePrediction.from_instance_ids(ids, 0.2, {1: "nut", 2: "nut"}, {1: 0.9, 2: 0.8})
    classes = {1: "nut", 2: "nut", 3: "bolt"}
    found = find_instance_disagreements(parse_ids(truth), classes, prediction, np.ones(ids.shape, bool))
    assert [disagreement.kind for disagreement in found] == kinds


def test_mask_suspicion_grows_with_certainty_and_ignores_unknown():
    truth, valid = np.repeat(np.uint8([255, 0, 128]), 100), np.ones(300, bool)

    def compute(*probabilities):
        prediction = MaskPrediction(np.repeat(np.float32(probabilities), 100), 0.5)
        return compute_suspicion(find_mask_disagreements(truth, prediction, valid))

    assert compute(1, 0, 1) == 0 < compute(1, 0.6, 0) < compute(1, 1, 0)
    assert compute(0, 0, 0) > compute(0.4, 0, 0) > 0
