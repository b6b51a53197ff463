import numpy as np

from scanmend.app.core.palettes import INSTANCE_COLOURS
from scanmend.app.visualization.instance_colours import assign_distinct_colours


def test_assign_distinct_colours_avoids_colour_of_image():
    ids = np.zeros((8, 32), np.uint16)
    ids[:, :8], ids[:, 24:] = 1, 3
    orange_image = np.full((8, 32, 3), (235, 150, 10), np.uint8)
    assert assign_distinct_colours(ids, (1, 3), {}) == {1: INSTANCE_COLOURS[0], 3: INSTANCE_COLOURS[2]}
    assert assign_distinct_colours(ids, (1, 3), {}, orange_image) == {1: INSTANCE_COLOURS[1], 3: INSTANCE_COLOURS[2]}
