"""The project's classes. Their order determines the exported class ids, so a class keeps its index."""

from collections.abc import Iterable, Mapping

from scanmend.app.core.layer_types import find_layer_type
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import parallel_map
from scanmend.app.utils.progress import ProgressCallback, ignore_progress
from scanmend.app.visualization.overlays import get_instance_colour


def assign_class_colours(project: Project, names: Iterable[str] = ()) -> dict[str, str]:
    """Return a colour such as "#e69f00" for each stored class, followed by any new class in `names`."""
    colours = project.class_colours
    for name in sorted(set(names) - colours.keys()):
        colours[name] = "#" + bytes(get_instance_colour(len(colours) + 1)).hex()
    return colours


def set_classes(
    project: Project,
    colours: dict[str, str],
    renames: Mapping[str, str],
    progress_callback: ProgressCallback = ignore_progress,
) -> BatchReport:
    """Store the classes in the order of `colours`, and apply `renames` in one undo step for each scan.

    Classes that are renamed to the same name merge. Approved layers stay approved.
    """
    project.require_writable()
    for nested_settings in list(project.all_settings.values())[1:]:  # nested projects keep their own order
        renamed_colours = {renames.get(name, name): colour for name, colour in nested_settings.colours.items()}
        nested_settings.colours = {name: colours.get(name, colour) for name, colour in renamed_colours.items()}
    project.settings.colours = colours
    project.save_settings()

    def rename_classes(item: Item) -> str | None:
        is_renamed = False
        for layer, metadata in project.read_stored_metadata(item).items():
            layer_type = find_layer_type(layer)
            # The classes of a layer that uses meshes are the names of mesh files.
            if layer_type and not layer_type.uses_meshes and renames.keys() & metadata.classes.values():
                classes = {instance_id: renames.get(name, name) for instance_id, name in metadata.classes.items()}
                project.update_metadata(item, layer, classes=classes)
                is_renamed = True
        return None if is_renamed else "nothing to rename"

    outcomes = progress_callback(parallel_map(rename_classes, project.items), len(project))
    return BatchReport("Saved the classes, and renamed parts in").count_results(outcomes)
