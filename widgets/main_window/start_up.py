"""Orders the work of start-up, which all competes for the GIL: the first frame, the first prediction, then the rest."""

from functools import partial

from PySide6.QtCore import QEvent, QObject, QTimer

from scanmend.widgets.main_window.window import MainWindow
from scanmend.widgets.session.workers import Worker
from scanmend.widgets.views.opengl import vtk_import_allowed

_MAX_PAUSE_MS = 1000
"""A window that starts minimised is never painted, and a prediction may take seconds."""
_PREDICTION_PAINT_DELAY_MS = 30


class StartUpSequence(QObject):
    """Delays the model and the loader of `window` until it is painted, and VTK and the thumbnails until it predicts."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._urgent_workers = window.predictor.worker, window.workspace.load_worker
        workers = *self._urgent_workers, window.workspace.background_worker
        for worker in workers:
            worker.set_paused(is_paused=True)
        vtk_import_allowed.clear()
        QTimer.singleShot(_MAX_PAUSE_MS, self, partial(_resume_workers, *workers))
        window.installEventFilter(self)
        window.display.changed.connect(self._on_display_changed)

    def eventFilter(self, _watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint:
            self._window.removeEventFilter(self)
            QTimer.singleShot(0, self, partial(_resume_workers, *self._urgent_workers))  # after the child widgets
        return False

    def _on_display_changed(self) -> None:
        """Finish once the first prediction is painted, or at once if there is no 2D view to paint it in."""
        window = self._window
        is_awaited = window.predictor.is_pending and window.scan_presenter.image_views[0].isVisibleTo(window)
        if window.workspace.document and not is_awaited:
            window.display.changed.disconnect(self._on_display_changed)
            QTimer.singleShot(_PREDICTION_PAINT_DELAY_MS, self, self._finish_start_up)

    def _finish_start_up(self) -> None:
        vtk_import_allowed.set()
        _resume_workers(self._window.workspace.background_worker)


def _resume_workers(*workers: Worker) -> None:
    for worker in workers:
        worker.set_paused(is_paused=False)
