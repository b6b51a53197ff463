"""Open a project at its stored location and item. This imports no widget, so that it can start before they load."""

from collections.abc import Callable
from pathlib import Path

from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.utils.parallel import run_job
from scanmend.widgets.session import preferences
from scanmend.widgets.session.documents import Document, load_document


def reopen_with_store(project: Project, store: Path) -> Project:
    """Return `project` with its labels in the directory `store`."""
    return Project(*project.sources, store=store, intrinsics=project.intrinsics, depth_scale=project.depth_scale)


def apply_stored_location(project: Project) -> Project:
    """Return `project` with the store that the user chose for it, if any."""
    store = preferences.load_preference("stores").get(str(project.directory))
    return reopen_with_store(project, Path(store)) if store and not project.has_external_store else project


def find_last_item(project: Project) -> Item | None:
    """Return the item that was displayed when `project` was last closed, or else its first."""
    name, items = preferences.load_project_state(project.directory).get("item"), project.all_items
    return next((item for item in items if item.name == name), next(iter(items), None))


def preload_project(create_project: Callable[[], Project]) -> tuple[Project, Document | None]:
    """Return the project and its initial scan document, if any. It runs on a thread while the window is built."""
    project = apply_stored_location(create_project())
    item = find_last_item(project)
    if item is None or item.is_image_set:
        return project, None
    # If this fails, the window reads the scan again and reports the error.
    return project, run_job(lambda item: load_document(project, item), item).result
