"""Saves a file whose path the user chose in a file dialog."""

from collections.abc import Callable
from pathlib import Path

from scanmend.app.core.errors import ScanmendError
from scanmend.app.project.protected_files import ProtectedFiles
from scanmend.app.utils.progress import ProgressCallback
from scanmend.widgets.session.workspace import Workspace


def start_save_job(workspace: Workspace, title: str, path: Path, write_file: Callable[[], object]) -> None:
    """Call `write_file`, which replaces `path` atomically, as the job `title`.

    The job fails without calling it if `path` is a source file of the project, or a labelled file of any project.
    """
    project = workspace.project

    def save_file(_progress_callback: ProgressCallback) -> None:
        from scanmend.app.workflows.outputs import list_source_files

        if path in (ProtectedFiles() if project is None else list_source_files(project)):
            raise ScanmendError(f"Cannot replace {path}, which is a source file of a project. Choose another name.")
        write_file()

    workspace.jobs.start_job(title, save_file, lambda _: workspace.show_message(f"Saved {path}."))
