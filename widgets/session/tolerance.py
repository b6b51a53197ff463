"""The one tolerance of all deviation maps and verdicts. It is a display setting that the project stores too."""

from scanmend.app.project.project import Project
from scanmend.app.project.settings import DEFAULT_TOLERANCE_MM
from scanmend.widgets.session.display import Display, Setting
from scanmend.widgets.session.workspace import Workspace

TOLERANCE_MM = Setting("tolerance", DEFAULT_TOLERANCE_MM)


class ToleranceStore:
    """Applies an opened project's tolerance, and stores each change there, so that `scanmend inspect` agrees."""

    def __init__(self, workspace: Workspace, display: Display) -> None:
        self._workspace, self._display = workspace, display
        self._project: Project | None = None
        """The project whose tolerance has been applied."""
        self._tolerance_mm = DEFAULT_TOLERANCE_MM
        workspace.item_changed.connect(self._apply_project_tolerance)
        display.style_changed.connect(self._store_change)

    def _apply_project_tolerance(self) -> None:
        """Run when the first item is shown, which is after the window has restored its own settings."""
        project = self._workspace.project
        if project is None or project is self._project or self._workspace.item is None:
            return
        displayed_mm = self._display.style.get_setting(TOLERANCE_MM)
        self._project, self._tolerance_mm = project, project.settings.tolerance_mm or displayed_mm
        if self._tolerance_mm != displayed_mm:
            self._display.update_style(tolerance=self._tolerance_mm)

    def _store_change(self) -> None:
        project, tolerance_mm = self._workspace.project, self._display.style.get_setting(TOLERANCE_MM)
        if project is not None and project is self._project and tolerance_mm != self._tolerance_mm:
            self._tolerance_mm = project.settings.tolerance_mm = tolerance_mm
            self._workspace.save_settings()
