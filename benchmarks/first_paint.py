"""Time the window's start-up: `first_paint DIRECTORY image|prediction|cloud START_TIME`.

`startup` and `window` run this module. It prints as JSON the milliseconds from the Unix time START_TIME until the first
2D image, prediction or 3D image is on screen. It goes through `scanmend DIRECTORY`, whose imports are part of the time.
Qt is imported only where the entry point imports it, because an earlier import would slow down all later ones.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import scanmend.main as entry_point

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

    from scanmend import Project


def _report_and_exit(start_time: float) -> None:
    print(json.dumps({"start": 1000 * (time.time() - start_time)}), flush=True)
    os._exit(0)


def _exit_after_first_frame(start_time: float) -> None:
    """Patch the 3D views to print the time since `start_time` and exit, once one has presented a frame."""
    from scanmend.widgets.views.view_3d import View3D

    present_frame = View3D._present_frame

    def present_and_exit(view: View3D) -> None:
        present_frame(view)
        if view.frame_count:
            _report_and_exit(start_time)

    View3D._present_frame = present_and_exit  # type: ignore[assignment,method-assign]


def _exit_after_first_paint(start_time: float, *, requires_prediction: bool) -> None:
    """Patch the image view to print the time since `start_time` and exit, once it has painted a scan."""
    from PySide6.QtCore import QTimer

    from scanmend.widgets.views.image_view import ImageView

    paint_view = ImageView.paintEvent

    def paint_and_exit(view: ImageView, event: object) -> None:
        from scanmend.widgets.main_window.window import MainWindow

        paint_view(view, event)
        window = view.window()
        assert isinstance(window, MainWindow)
        if view.canvas.image and (not requires_prediction or window.predictor.get_prediction()):
            QTimer.singleShot(0, lambda: _report_and_exit(start_time))  # after Qt has flushed the frame

    ImageView.paintEvent = paint_and_exit  # type: ignore[assignment,method-assign]


def _launch_instrumented_window(open_project: Callable[[], Project] | None, start_time: float, milestone: str) -> None:
    from scanmend.widgets.main_window import application

    create_application = application.create_application

    def create_instrumented_application() -> QApplication:
        qt_application = create_application()
        if milestone == "cloud":
            _exit_after_first_frame(start_time)
        else:
            _exit_after_first_paint(start_time, requires_prediction=milestone == "prediction")
        return qt_application

    application.create_application = create_instrumented_application
    application.run_window(open_project)


def main() -> None:
    """Run the window as `scanmend DIRECTORY` does, until it has painted."""
    start_time, milestone = float(sys.argv.pop()), sys.argv.pop()
    entry_point._launch_window = lambda open_project: _launch_instrumented_window(open_project, start_time, milestone)
    entry_point.main()


if __name__ == "__main__":
    main()
