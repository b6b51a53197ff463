import numpy as np
import pytest

from scanmend import ScanmendError
from scanmend.app.core.layer_types import ARTEFACTS, PARTS, POSES
from scanmend.app.core.layer_values import create_layer

VALID = np.array([[True, True, False]])


@pytest.mark.parametrize("values", [[[True, False, True]], [[1, 0, 1]], np.uint8([[255, 0, 255]])])
def test_create_layer_converts_mask_and_clears_invalid_pixels(values):
    assert create_layer(ARTEFACTS, values, VALID, {}, "draft")[0].tolist() == [[255, 0, 0]]


def test_create_layer_names_every_instance():
    _, metadata = create_layer(PARTS, [[3, 7, 65535]], VALID, {np.int64(3): np.str_("nut"), 9: "bolt"}, "approved")
    assert (metadata.classes, metadata.status) == ({3: "nut", 7: "part"}, "approved")
    assert {type(key) for key in metadata.classes} == {int}


@pytest.mark.parametrize(
    ("layer_type", "values", "classes", "status", "message"),
    [
        (ARTEFACTS, [[0.2, 0.9, 0]], {}, "draft", "not float64"),
        (ARTEFACTS, [[-100, 0, 0]], {}, "draft", "negative value -100"),
        (ARTEFACTS, [[1, 0, 0]], {1: "nut"}, "draft", "has no classes"),
        (PARTS, [[1], [0], [0]], {}, "draft", r"shape \(3, 1\)"),
        (PARTS, [[70_000, 0, 0]], {}, "draft", "outside 0 to 65535"),
        (PARTS, [[1, 0, 0]], ["nut"], "draft", "is a list"),
        (PARTS, [[1, 0, 0]], {"nut": 1}, "draft", "'nut': 1"),
        (PARTS, [[1, 0, 0]], {}, "done", "no status 'done'"),
        (POSES, [[1, 0, 0]], {}, "draft", "cannot be written from an array"),
    ],
)
def test_create_layer_rejects_invalid_argument(layer_type, values, classes, status, message):
    with pytest.raises(ScanmendError, match=message):
        create_layer(layer_type, values, VALID, classes, status)
