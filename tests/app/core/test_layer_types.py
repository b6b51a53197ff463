from pathlib import Path

import numpy as np
import pytest

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.layer_types import (
    ARTEFACTS,
    FOREGROUND,
    PARTS,
    InstanceLayerType,
    MaskLayerType,
    find_layer_type,
    get_layer_type,
    list_image_layer_types,
    register_layer_type,
    unregister_layer_type,
)


def test_register_layer_type_adds_to_registry():
    layer_type = register_layer_type(MaskLayerType("rust"))
    try:
        assert get_layer_type("rust") is layer_type
        assert [entry.name for entry in list_image_layer_types()] == ["artefacts", "parts", "rust"]
    finally:
        unregister_layer_type("rust")
    assert find_layer_type("rust") is None


@pytest.mark.parametrize("name", ["", "Rust", "a.b", "a/b", "history", "depth", "artefacts"])
def test_register_layer_type_rejects_invalid_or_taken_name(name):
    with pytest.raises(ValueError, match=repr(name)):
        register_layer_type(InstanceLayerType(name))


def test_get_layer_type_rejects_unknown_name():
    with pytest.raises(ScanmendError, match=r"'rust'.*artefacts, parts"):
        get_layer_type("rust")


def test_decode_image_normalises_binary_mask():
    values = ARTEFACTS.decode_image(np.array([[0, 1, 1]]), np.array([[True, True, False]]), Path("a.png"))
    assert values.dtype == np.uint8
    assert values.tolist() == [[0, 255, 0]]


@pytest.mark.parametrize(("layer_type", "image"), [(ARTEFACTS, [[1, 2]]), (PARTS, [[0, 70000]])])
def test_decode_image_rejects_invalid_values(layer_type, image):
    with pytest.raises(ScanmendError, match=r"a\.png"):
        layer_type.decode_image(np.array(image), np.ones((1, 2), bool), Path("a.png"))


def test_is_selected_by_includes_parent_layer():
    assert [FOREGROUND.is_selected_by(name) for name in (None, "voxels", "parts")] == [True, True, False]
