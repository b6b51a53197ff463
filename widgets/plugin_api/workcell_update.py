"""Change the current scan's workcell from the window."""

from collections.abc import Callable
from pathlib import Path

from scanmend.app.project.project import Project
from scanmend.widgets.plugin_api.app_context import AppContext


def update_workcell(context: AppContext, update: Callable[[Project, Path], str]) -> bool:
    """Run `update` as a job with the directory of the current scan's workcell, and show the message it returns.

    Return False if another job is running.
    """
    workspace = context.workspace
    project, item = workspace.project, workspace.item
    assert project is not None and item

    def on_updated(message: str) -> None:
        workspace.save_settings()
        workspace.reload_documents()
        context.predictor.reload_models()
        workspace.show_message(message)

    return workspace.jobs.start_job(
        "Changing the workcell", lambda _: update(project, project.find_workcell_directory(item.path)), on_updated
    )
