import numpy as np
import pytest
from scenes import SHAPE, create_block_ids, create_blocks_depth, create_blocks_scan

from scanmend.app.io.labels.sensor_images import is_sensor_image

ROWS, COLUMNS = np.indices(SHAPE)
SENSOR_IMAGES = {
    "same depth": create_blocks_depth(),
    "depth in tenths of a millimetre": create_blocks_depth() * 10,
    "slope at another distance": 4000 + ROWS // 2 + COLUMNS // 9,
    "noisy intensity": np.random.default_rng(0).integers(1, 255, SHAPE),
}
LABEL_IMAGES = {
    "empty": np.zeros(SHAPE),
    "small ids": create_block_ids(),
    "ids in the depth range": create_block_ids() * 500,
    "all foreground": np.full(SHAPE, 255),
    "all unknown": np.full(SHAPE, 65535),
    "dense grid of parts": 1 + ROWS // 8 * 21 + COLUMNS // 8,
}


@pytest.mark.parametrize("name", SENSOR_IMAGES)
def test_is_sensor_image_detects_measurement(name):
    assert is_sensor_image(SENSOR_IMAGES[name].astype(np.int64), create_blocks_scan())


@pytest.mark.parametrize("name", LABEL_IMAGES)
def test_is_sensor_image_accepts_labels(name):
    assert not is_sensor_image(LABEL_IMAGES[name].astype(np.int64), create_blocks_scan())
