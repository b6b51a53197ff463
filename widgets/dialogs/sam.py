"""Asks for the user's consent before SAM is downloaded."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from scanmend.app.io.sam_weights import DOWNLOAD_MEGABYTES, HUB_NAME, download_sam, find_sam, set_sam_directory
from scanmend.app.utils.progress import ProgressCallback
from scanmend.widgets.session import preferences
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.style import theme
from scanmend.widgets.style.forms import FormDialog


def ensure_sam_available(
    parent: QWidget, workspace: Workspace, on_available: Callable[[], object], *, required: bool
) -> None:
    """Call `on_available` once SAM is installed. Unless it is `required`, the download is proposed only once."""

    def on_search_finished(directory: Path | None) -> None:
        if directory:
            on_available()
        elif (required or not preferences.load_preference("sam").get("asked")) and not parent.findChild(SamDialog):
            preferences.save_preference("sam", {"asked": True})
            SamDialog(parent, workspace, on_available).open()

    workspace.background_worker.submit_request(("sam", on_available), find_sam, on_search_finished)


class SamDialog(FormDialog):
    """Downloads SAM or registers a local copy, and then calls `on_available`."""

    def __init__(self, parent: QWidget, workspace: Workspace, on_available: Callable[[], object]) -> None:
        super().__init__(parent, "Download Segment Anything?", "Download", self._start_download)
        self._workspace = workspace
        self._on_available = on_available
        text = (
            f"With Segment Anything 2.1, clicks follow the contours in your images. It runs on this machine, "
            f"after a download of {DOWNLOAD_MEGABYTES} MB from the Hugging Face model hub ({HUB_NAME}). "
            "Without it, clicks on "
            "scans use the geometry alone."
        )
        self.form.addRow(theme.create_label(text, wrap=True))
        self.form.addRow(theme.create_row(theme.create_button("Use a local folder…", self._prompt_for_directory)))

    def _start_download(self) -> None:
        on_available = self._on_available

        def download_weights(progress_callback: ProgressCallback) -> Path:
            megabytes = iter(progress_callback(range(DOWNLOAD_MEGABYTES), DOWNLOAD_MEGABYTES))
            reported_megabytes = -1

            def report_progress(downloaded_bytes: int, total_bytes: int) -> None:
                nonlocal reported_megabytes
                while reported_megabytes < min(
                    downloaded_bytes * DOWNLOAD_MEGABYTES // total_bytes, DOWNLOAD_MEGABYTES - 1
                ):
                    reported_megabytes = next(megabytes)

            return download_sam(report_progress)

        self._workspace.jobs.start_job("Downloading SAM", download_weights, lambda _: on_available())

    def _prompt_for_directory(self) -> None:
        on_available = self._on_available
        if directory := QFileDialog.getExistingDirectory(self, "The folder with config.json and model.safetensors"):
            self._workspace.jobs.start_job(
                "Reading SAM", lambda _: set_sam_directory(Path(directory)), lambda _: on_available()
            )
            self.reject()
