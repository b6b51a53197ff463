"""Drive the real window with mouse and key events."""

import threading
from contextlib import contextmanager

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from shiboken6 import isValid

from scanmend.widgets.main_window.window import MainWindow

LEFT_BUTTON, RIGHT_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
NO_MODIFIER, SHIFT = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier


class Driver:
    """Opens `paths` in a new window, and waits after each input event until the window is idle."""

    def __init__(self, wait_until, *paths, model=None):
        self.wait_until = wait_until
        self.window = window = MainWindow()
        self.cloud_view = window.scan_presenter.cloud_views[0]
        self.workspace = window.workspace
        window.resize(1360, 760)
        window.show()
        self.activate_window()
        if paths:
            window.opener.open_paths(*paths)
            self.wait_until_idle()
        if model:
            window.predictor.select_model(model)
            self.wait_until_idle()

    @property
    def image_view(self):
        """The 2D view of a scan, or of an image set's mosaic."""
        return self.window.panes.presenter.view_groups[0][0]

    @property
    def voxels_ui(self):
        """The user interface of the voxels task."""
        return self.window.task_uis["voxels"]

    @property
    def voxel_view(self):
        """The 3D view of the voxel labels."""
        return self.voxels_ui.presenter.voxel_views[0]

    @property
    def slice_view(self):
        """The 2D view of one slice of the voxel labels."""
        return self.voxels_ui.presenter.slice_views[0]

    def get_extension(self, extension_type):
        """Return the window's instance of `extension_type`."""
        return next(extension for extension in self.window.extensions if isinstance(extension, extension_type))

    def activate_window(self):
        """Give the window the keyboard focus, without which shortcuts are ignored."""
        self.window.activateWindow()
        self.wait_until(self.window.isActiveWindow)

    def wait_until_idle(self):
        """Process events until no loading, prediction or drawing is pending."""
        for _ in range(2):
            self.wait_until(lambda: self.window.is_idle, timeout=180_000)
            QApplication.processEvents()

    def press_keys(self, *keys):
        """Send each of the key sequences `keys`, such as "Ctrl+Z", in order."""
        self.activate_window()
        for key in keys:
            QTest.keySequence(self.window, QKeySequence(key))
            self.wait_until_idle()

    def map_pixel_to_position(self, view, x, y):
        """Return the widget position in `view` of the image pixel (`x`, `y`)."""
        return view.map_to_position(view.locate_pixel(y * view.canvas.image.shape[1] + x)).toPoint()

    def drag_mouse(self, view, *targets, button=LEFT_BUTTON, modifier=NO_MODIFIER):
        """Drag through `targets`, each an (x, y) image pixel or a `QPoint` in `view`. One target is a click."""
        points = [
            target if isinstance(target, QPoint) else self.map_pixel_to_position(view, *target) for target in targets
        ]
        QTest.mousePress(view, button, modifier, points[0])
        for point in points[1:]:
            QTest.mouseMove(view, point)
        QTest.mouseRelease(view, button, modifier, points[-1])
        self.wait_until_idle()

    click_mouse = drag_mouse

    def click_widget(self, widget):
        """Click near the left edge of `widget`, where a check box has its indicator."""
        QTest.mouseClick(widget, LEFT_BUTTON, pos=QPoint(8, widget.height() // 2))
        self.wait_until_idle()

    def set_tool_option(self, name, value):
        """Enter `value` in the field of the tool option `name`. True clicks its check box."""
        field = self.window.inspector.tool_panel.fields[name]
        if value is True:
            self.click_widget(field)
        else:
            field.setValue(value)

    def open_dialog(self, command_name):
        """Trigger the command `command_name`, and return the modal dialog that it opens, if any."""
        self.window.actions_by_name[command_name].trigger()
        self.wait_until_idle()
        return QApplication.activeModalWidget()

    def get_labels(self, layer=None):
        """Return the current item's label values in `layer`, by default the current task's, or None."""
        return self.workspace.document.labels.get(layer or self.window.predictor.task)

    def wait_until_saved(self):
        """Process events until the status bar reports that all edits are on disk."""
        self.wait_until(lambda: self.window.status_bar.save_state_label.text() == "Saved")

    @property
    def message(self):
        """The text of the banner, or an empty string if it is hidden."""
        return self.window.banner.message_label.text() if self.window.banner.isVisible() else ""

    def close(self):
        """Close and delete the window, unless that has already happened."""
        if isValid(self.window):
            if self.window.isVisible():
                self.window.close()
            self.window.deleteLater()


@contextmanager
def block_worker(worker):
    """Occupy the thread of `worker`, so that its requests stay queued. Yield the event that releases it."""
    started_event, release_event = threading.Event(), threading.Event()
    worker.submit_request("block", lambda: (started_event.set(), release_event.wait(20)), lambda _: None)
    assert started_event.wait(20)
    try:
        yield release_event
    finally:
        release_event.set()


def grab_pixels(widget):
    """Return a screenshot of `widget` as an H x W x 3 RGB array."""
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
    return np.array(image.constBits()).reshape(image.height(), -1, 4)[..., :3].astype(int)


def find_artefact_pixels(colours):
    """Return the H x W mask of the artefact overlay's colour in the H x W x 3 screenshot `colours`."""
    return (colours[..., 0] > 200) & (colours[..., 1] < 140) & (colours[..., 2] < 80)
