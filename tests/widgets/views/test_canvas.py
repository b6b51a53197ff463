import numpy as np

from scanmend.widgets.views import canvas as canvas_module
from scanmend.widgets.views.canvas import Canvas, PlainImage


def test_large_image_is_blended_in_steps(qtbot, monkeypatch):
    monkeypatch.setattr(canvas_module, "_MAX_IMMEDIATE_PIXEL_COUNT", 50)
    monkeypatch.setattr(canvas_module, "_STEP_PIXEL_COUNT", 30)
    canvas, base_image = Canvas(), np.full((10, 10, 4), 9, np.uint8)
    values, colour_table = np.eye(10, dtype=np.uint8), np.zeros((256, 4), np.uint8)
    colour_table[1] = 255
    canvas.set_image(PlainImage((10, 10)), base_image, values, colour_table)
    assert not canvas.is_idle
    for rows in (slice(0, 1), slice(3, 9)):  # a small edit during the steps, and then a large one
        values[rows] = 1
        canvas.update_pixels(np.arange(100).reshape(10, 10)[rows].ravel())
        qtbot.waitUntil(lambda: canvas.is_idle)
        np.testing.assert_array_equal(canvas.pixels[..., 0], np.where(values, 255, 9))
    assert (base_image == 9).all()
