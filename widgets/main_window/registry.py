"""The registries of the window's task interfaces and extensions."""

from collections.abc import Callable

from scanmend.app.tasks.registry import list_tasks
from scanmend.widgets.plugin_api.app_context import AppContext
from scanmend.widgets.plugin_api.extension import Extension
from scanmend.widgets.plugin_api.task_ui import TaskUI
from scanmend.widgets.plugins.click.extension import ClickSegmentationExtension
from scanmend.widgets.plugins.inspection.extension import InspectionExtension
from scanmend.widgets.plugins.merged_views import MergedViewsExtension
from scanmend.widgets.plugins.models import ModelExtension
from scanmend.widgets.plugins.multiview import MultiViewExtension
from scanmend.widgets.plugins.review.conflicts import ConflictExtension
from scanmend.widgets.plugins.review.extension import ReviewExtension
from scanmend.widgets.plugins.review.versions import VersionExtension
from scanmend.widgets.plugins.viewport.extension import ViewportExtension
from scanmend.widgets.plugins.workcell import WorkcellExtension
from scanmend.widgets.tasks.artefacts.ui import ArtefactsUI
from scanmend.widgets.tasks.default_ui import DefaultTaskUI
from scanmend.widgets.tasks.parts.ui import PartsUI
from scanmend.widgets.tasks.poses.ui import PosesUI
from scanmend.widgets.tasks.voxels.ui import VoxelsUI

TASK_UIS: dict[str, Callable[[AppContext], TaskUI]] = {
    ArtefactsUI.name: ArtefactsUI,
    PartsUI.name: PartsUI,
    VoxelsUI.name: VoxelsUI,
    PosesUI.name: PosesUI,
}
"""By task name. A task that has no entry gets a `DefaultTaskUI`."""
EXTENSIONS: list[type[Extension]] = [
    ClickSegmentationExtension,
    ViewportExtension,
    InspectionExtension,
    WorkcellExtension,
    MultiViewExtension,
    MergedViewsExtension,
    ModelExtension,
    ReviewExtension,
    ConflictExtension,
    VersionExtension,
]


def create_task_uis(context: AppContext) -> dict[str, TaskUI]:
    """Create the user interface of each registered task, by task name."""
    return {
        task.name: TASK_UIS[task.name](context) if task.name in TASK_UIS else DefaultTaskUI(context, task)
        for task in list_tasks()
    }
