"""Import the stored labels of another project, such as a colleague's copy of the same scans."""

from dataclasses import replace

from scanmend.app.core.errors import ScanmendError
from scanmend.app.io.items import Item
from scanmend.app.io.labels.entries import Layers
from scanmend.app.io.labels.sources import LabelSource
from scanmend.app.io.path_matching import PathMatcher, Reference, Target
from scanmend.app.project.label_store import find_roots_below
from scanmend.app.project.project import Project


class ProjectImporter:
    """Returns the layers that a project in `source` stores for an item of `project`. It writes nothing to `source`."""

    def __init__(self, project: Project, source: LabelSource) -> None:
        self._project, self._source = project, source
        is_project = source.path.is_dir() and any(find_roots_below(source.path))
        self._other = Project(source.path) if is_project else None
        opened_paths = {item.path for item in project.all_items}
        other_items = [] if self._other is None else self._other.all_items
        other_items = [item for item in other_items if item.path not in opened_paths]
        self.scan_paths = {item.path for item in other_items}
        """The other project's scans, which are never masks."""
        items = project.all_items if other_items else []
        matcher = PathMatcher(
            (Target(item.path, item.directory, [item.path.name.lower()]) for item in items), source.path
        )
        self._matches = source.match_references(
            (Reference(item.name, item, item.name) for item in other_items), matcher
        )

    def __call__(self, item: Item) -> Layers:
        other_item = self._matches.get(item.path)
        if self._other is None or other_item is None or not self._other.read_stored_metadata(other_item):
            return {}
        if not self._other.get_fingerprint(other_item).is_equivalent(self._project.get_fingerprint(item)):
            raise ScanmendError(
                f"{other_item.path} differs from {item.path}, so its labels were not imported.", path=item.path
            )
        labels, layers = self._other.labels(other_item), Layers()
        for name in labels.outdated_layers:
            self._source.add_note("outdated", f"The {name} of {other_item.name} were not imported: they are outdated.")
        for name, metadata in labels.metadata.items():
            if metadata.status in ("skipped", "rejected"):
                note = f"The {name} of {other_item.name} were not imported: marked {metadata.status}."
                self._source.add_note(metadata.status, note)
            else:
                # Other origins are kept: evaluation and training depend on which model or view the labels came from.
                origin = "imported" if metadata.origin == "drawn" else metadata.origin
                layers[name] = labels.values[name], replace(metadata, origin=origin)
        return layers
