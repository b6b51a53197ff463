import json
from pathlib import Path

import pytest

from scanmend.app.models.model_card import decode_card, read_card, write_card

RELEASED_MODEL = Path(__file__).parents[2] / "fixtures/release-0.3/artefact-model"


def test_write_card_preserves_keys_of_release_0_3(tmp_path):
    card = read_card(RELEASED_MODEL)
    assert card.training_sample_hashes == {"9b09ab8328060fd3": "b223e5cf"}
    write_card(tmp_path, card)
    assert json.loads((tmp_path / "card.json").read_text()) == json.loads((RELEASED_MODEL / "card.json").read_text())


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ({"task": "parts"}, "no key 'threshold'"),
        ({"task": "parts", "threshold": 2}, "threshold 2 is not between"),
        ({"task": "parts", "threshold": 0.5, "training_sample_hashes": {}}, "unknown key 'training_sample_hashes'"),
    ],
)
def test_decode_card_rejects_invalid_content(content, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        decode_card(content)
