"""Opening and closing of projects, with their stored view state."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QMessageBox

from scanmend.app.core.errors import ScanmendError
from scanmend.app.io.image_sets import layout
from scanmend.app.io.scans.registry import SUFFIXES
from scanmend.app.project.project import Project
from scanmend.app.tasks.registry import list_task_names
from scanmend.widgets.main_window.banner import Banner
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.session import preferences
from scanmend.widgets.session.documents import Document
from scanmend.widgets.session.project_loading import apply_stored_location, find_last_item, reopen_with_store

_DEMO_HINT = (
    "The orange points are the predicted artefacts. Right-drag in 3D to see them float, correct them with "
    "the tools on the left, and press Enter to approve.\nHelp > First steps has the next steps."
)


class ProjectOpener:
    """Opens projects in the workspace, and saves and restores each one's item, task, thresholds and style."""

    def __init__(self, context: AppContext, banner: Banner) -> None:
        self._context = context
        self._banner = banner
        self._window = context.window
        self._workspace = context.workspace
        self._workspace.write_denied.connect(self._prompt_for_store)

    def open_project(self, create_project: Callable[[], Project], title: str = "Opening", hint: str = "") -> None:
        """Call `create_project` in a background job named `title`, activate the result, and display `hint`."""

        def load_project(_progress_callback: object) -> Project:
            with suppress(ScanmendError):  # `prepare_to_close` retries, and prompts the user
                self._workspace.flush_writes()  # it may be the same project, whose settings are about to be read
            return apply_stored_location(create_project())

        def on_loaded(project: Project) -> None:
            self.activate_project(project)
            if hint:
                self._workspace.show_message(hint)

        self._workspace.jobs.start_job(title, load_project, on_loaded)

    def open_paths(self, *paths: Path) -> None:
        """Open the directories or files `paths` as one project."""
        self.open_project(lambda: Project(*paths))

    def open_demo(self) -> None:
        """Open the demo project, simulating it first if necessary."""
        from scanmend.app.simulation.demo import open_demo_project

        self.open_project(open_demo_project, "Making the demo", _DEMO_HINT)

    def prompt_for_directory(self) -> None:
        """Prompt for a directory, and open it."""
        if directory := QFileDialog.getExistingDirectory(
            self._window, "Open a folder of scans or images", self._get_initial_directory()
        ):
            self.open_paths(Path(directory))

    def prompt_for_files(self) -> None:
        """Prompt for scan or image files, and open them."""
        patterns = " ".join(f"*{case}" for suffix in {*SUFFIXES, *layout.SUFFIXES} for case in (suffix, suffix.upper()))
        if names := QFileDialog.getOpenFileNames(
            self._window, "Open", self._get_initial_directory(), f"Scans and images ({patterns})"
        )[0]:
            self.open_paths(*map(Path, names))

    def prepare_to_close(self) -> bool:
        """Flush all edits and store the view state. Return False if saving fails and the user cancels."""
        window, workspace = self._window, self._workspace
        if workspace.project is None:
            return True
        workspace.document_closing.emit()
        try:
            workspace.flush_writes()
        except ScanmendError as error:
            buttons = QMessageBox.StandardButton
            message_box = QMessageBox(
                QMessageBox.Icon.Warning,
                "Not saved",
                "Some edits are not saved.",
                buttons.Discard | buttons.Cancel,
                window,
            )
            message_box.setDetailedText(str(error))
            message_box.setInformativeText("Cancel keeps the project open. Saving is retried automatically.")
            message_box.setDefaultButton(buttons.Cancel)
            if message_box.exec() != buttons.Discard:
                return False
        state = {
            "item": workspace.item and workspace.item.name,
            "task": self._context.predictor.scan_task,
            "thresholds": self._context.predictor.thresholds,
            "style": self._context.display.style.serialise_values(),
        }
        preferences.save_project_state(workspace.project.directory, state)
        return True

    def _get_initial_directory(self) -> str:
        return str(Path(next(iter(preferences.list_recent_projects()), ".")).parent)

    def activate_project(self, project: Project, preloaded_document: Document | None = None) -> None:
        """Open `project` and restore its view state, unless the user cancels closing the current project."""
        if not self.prepare_to_close():
            return
        state = preferences.load_project_state(project.directory)
        self._banner.hide()
        self._workspace.open_project(project)
        self._context.predictor.thresholds = state.get("thresholds", {})
        self._context.predictor.set_task(state.get("task", list_task_names()[0]))
        self._context.display.restore_style(state.get("style", {}))
        preferences.save_project_state(project.directory, state)
        if preloaded_document:
            self._workspace.show_preloaded_document(preloaded_document)
        else:
            self._workspace.show_item(find_last_item(project))

    def _prompt_for_store(self, error_message: str) -> None:
        project = self._workspace.project
        assert project is not None
        self._context.pointer.cancel_gesture()
        self._workspace.show_warning(error_message)
        if store := QFileDialog.getExistingDirectory(
            self._window, "This folder is read-only. Choose a folder for its labels"
        ):
            preferences.save_preference(
                "stores", preferences.load_preference("stores") | {str(project.directory): store}
            )
            self.open_project(lambda: reopen_with_store(project, Path(store)))
