"""Models that installed packages register as Python classes, through the entry points `scanmend.models.TASK`.

Such a model executes code, so it is loaded only when the user names it, and never from a project's settings.
"""

from functools import cache
from typing import TYPE_CHECKING

from scanmend.app.core.errors import ScanmendError
from scanmend.app.models.external.python_objects import DEFAULT_THRESHOLD, wrap_object
from scanmend.app.models.model import Model
from scanmend.app.models.model_card import ModelCard
from scanmend.app.tasks.registry import list_task_names

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints

PLUGIN_PREFIX = "python:"
_GROUP_PREFIX = "scanmend.models."


@cache
def _read_entry_points() -> EntryPoints:
    from importlib.metadata import entry_points  # slow to import, and the window's first frame does not need it

    return entry_points()


def _list_entry_points() -> dict[str, EntryPoint]:
    task_entry_points = (
        entry_point
        for task in list_task_names()
        for entry_point in _read_entry_points().select(group=_GROUP_PREFIX + task)
    )
    return {PLUGIN_PREFIX + entry_point.name: entry_point for entry_point in task_entry_points}


def list_plugin_cards() -> dict[str, ModelCard]:
    """Return the card of each plugin by model name, without importing any plugin."""
    return {
        name: ModelCard(
            entry_point.group.removeprefix(_GROUP_PREFIX), DEFAULT_THRESHOLD, f"The Python class {entry_point.value}"
        )
        for name, entry_point in _list_entry_points().items()
    }


def load_plugin(name: str) -> Model:
    """Import and instantiate the plugin `name`, which starts with `PLUGIN_PREFIX`."""
    if name not in _list_entry_points():
        raise ScanmendError(f"No installed package registers the model {name}. Run `scanmend models` to list them.")
    entry_point, card = _list_entry_points()[name], list_plugin_cards()[name]
    model_id = f"{name} {entry_point.dist.version if entry_point.dist else ''}"
    try:
        return wrap_object(entry_point.load()(), card.task, name, model_id, card.description)
    except Exception as error:
        raise ScanmendError(f"The model {name} failed to load: {type(error).__name__}: {error}") from error
