"""Runs `scanmend train` in a child process."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QObject, QProcess, Signal

from scanmend.app.core.errors import ScanmendError, decode_error
from scanmend.app.io.text import is_utf8
from scanmend.app.project.project import Project
from scanmend.widgets.session.messages import format_for_window


class Trainer(QObject):
    """Controls one training process, and emits its progress."""

    progress_changed = Signal(dict)
    """Emitted with the fields of a `TrainingProgress`."""
    training_finished = Signal(str)
    """Emitted with the error message, or with an empty string on success."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._error: ScanmendError | None = None
        self.process = QProcess(self)
        self.process.readyReadStandardOutput.connect(self._on_output)
        self.process.finished.connect(self._on_process_finished)

    @property
    def is_running(self) -> bool:
        """Whether the process is running."""
        return self.process.state() != QProcess.ProcessState.NotRunning

    def start_training(self, project: Project, extra_projects: Sequence[Path], options: Sequence[str]) -> None:
        """Train on `project` and `extra_projects`, with the command-line `options`."""
        arguments = [
            "-P",
            "-m",
            "scanmend.main",
            "train",
            str(project.directory),
            *map(str, extra_projects),
            "--child",
            *options,
        ]
        if project.has_external_store:
            arguments += ["--project", str(project.store)]
        if camera := project.intrinsics:
            arguments += [
                "--intrinsics",
                str(camera) if isinstance(camera, Path) else ",".join(map(repr, camera.parameters)),
            ]
        if project.depth_scale:
            arguments += ["--depth-scale", repr(project.depth_scale)]
        if invalid_argument := next((argument for argument in arguments if not is_utf8(argument)), None):
            # Qt would drop those bytes, which would give a different path.
            self.training_finished.emit(
                f"The path {invalid_argument} is not UTF-8. Rename it, or use `scanmend train` in a terminal."
            )
            return
        self._error = None
        self.process.start(sys.executable, arguments)

    def request_stop(self) -> None:
        """Stop after the current step, and keep the best checkpoint."""
        self.process.write(b"stop\n")

    def kill_process(self) -> None:
        """Kill the process without emitting `training_finished`. The run can be resumed."""
        if self.is_running:
            self.blockSignals(True)
            self.process.kill()
            self.process.waitForFinished()
            self.blockSignals(False)

    def _on_output(self) -> None:
        while self.process.canReadLine():
            if (line := bytes(self.process.readLine().data())).startswith(b"{"):
                fields = json.loads(line)
                if "error" in fields:
                    self._error = decode_error(fields["error"])
                else:
                    self.progress_changed.emit(fields)

    def _on_process_finished(self, exit_code: int, status: QProcess.ExitStatus) -> None:
        error_lines = bytes(self.process.readAllStandardError().data()).decode(errors="replace").strip().splitlines()
        if status == QProcess.ExitStatus.CrashExit:
            self.training_finished.emit("Training was killed. Train again with the same settings to resume it.")
        elif self._error:
            self.training_finished.emit(format_for_window(self._error.message))
        else:
            self.training_finished.emit((error_lines or ["Training failed."])[-1] if exit_code else "")
