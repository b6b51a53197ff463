"""The window's entry point."""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import TracebackType
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QThread
from PySide6.QtWidgets import QApplication

from scanmend.app.core.errors import ScanmendError, format_cause
from scanmend.app.utils.memory import freeze_start_up_objects

if TYPE_CHECKING:
    from scanmend.app.project.project import Project

_GIL_SWITCH_INTERVAL_SECONDS = 0.001
"""The GUI thread waits this long for a busy worker after each call that releases the GIL. The default is 5 ms."""


def _require_display() -> None:
    if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"}:
        raise ScanmendError("There is no display to open the window on. The commands in scanmend --help need none.")


def create_application() -> QApplication:
    """Return the themed `QApplication`, creating it if necessary. Raise `ScanmendError` if there is no display."""
    # The opencv-python wheel points Qt at its bundled plugins, which PySide6 cannot load.
    if "cv2" in os.environ.get("QT_QPA_PLATFORM_PLUGIN_PATH", ""):
        del os.environ["QT_QPA_PLATFORM_PLUGIN_PATH"]
        os.environ.pop("QT_QPA_FONTDIR", None)
    # torch imports Triton if it is installed, and Triton's LLVM conflicts with Mesa's. Triton is not used.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    _require_display()
    from scanmend.widgets.style.theme import apply_theme

    sys.setswitchinterval(_GIL_SWITCH_INTERVAL_SECONDS)
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontCreateNativeWidgetSiblings)
    application = QApplication.instance() or QApplication(["scanmend"])
    assert isinstance(application, QApplication)
    apply_theme(application)
    return application


def run_window(create_project: Callable[[], Project] | None) -> None:
    """Show the main window and run the event loop. `create_project`, if given, is called on a thread at once."""
    _require_display()
    from scanmend.widgets.session.project_loading import preload_project

    QThread.currentThread()  # Qt takes the first thread that uses it for the main thread.
    preload_future = ThreadPoolExecutor(1).submit(preload_project, create_project) if create_project else None
    application = create_application()
    from scanmend.widgets.main_window.start_up import StartUpSequence
    from scanmend.widgets.main_window.window import MainWindow

    window = MainWindow()

    def report_exception(
        error_type: type[BaseException], error: BaseException, error_traceback: TracebackType | None
    ) -> None:
        if not isinstance(error, ScanmendError):
            traceback.print_exception(error_type, error, error_traceback)
        window.workspace.show_warning(format_cause(error))

    sys.excepthook = report_exception
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    StartUpSequence(window)
    if preload_future and preload_future.done() and not preload_future.exception():
        window.opener.activate_project(*preload_future.result())  # The welcome page is then never drawn.
    elif preload_future:
        window.workspace.jobs.start_job(
            "Opening", lambda _: preload_future.result(), lambda preloaded: window.opener.activate_project(*preloaded)
        )
    window.show()
    freeze_start_up_objects()
    application.exec()
