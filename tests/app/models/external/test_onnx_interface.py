import pytest
from objects import write_image_set
from scenes import create_blocks_scan

from scanmend import ScanmendError, read_image_set
from scanmend.app.models.external.onnx_interface import InterfaceCard


def compute_input(sample, size=None, **spec):
    card = InterfaceCard(task="voxels", inputs={"x": spec}, outputs={"logits": "y"}, size=size)
    return card.compute_inputs(sample)["x"]


@pytest.mark.parametrize(("layout", "expected_shape"), [("NVCHW", (1, 3, 3, 16, 24)), ("NHWC", (3, 16, 24, 3))])
def test_compute_inputs_stacks_views_of_image_set(tmp_path, layout, expected_shape):
    image_set = read_image_set(write_image_set(tmp_path / "object")).but(views=3)
    values = compute_input(image_set, (24, 16), source="pictures", layout=layout)
    assert values.shape == expected_shape
    assert values.std() > 0


def test_compute_inputs_scales_focal_length_with_size():
    assert compute_input(create_blocks_scan(), (322, 242), source="focal") == 400


def test_compute_inputs_applies_scale_then_offset():
    assert compute_input(create_blocks_scan(), source="depth", scale=10, offset=-3)[0, 0] == 7


def test_compute_inputs_rejects_layout_without_channel_axis():
    with pytest.raises(ScanmendError, match="layout NHW has no C"):
        compute_input(create_blocks_scan(), source="points", layout="NHW")
