"""The directory tree of a project's items, as arrays, so that a filter needs no loop over items or directories."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from scanmend.app.io.items import Item

_SUFFIX_SEPARATOR = re.compile(r"[._-]")


@dataclass(frozen=True)
class Directory:
    """A node of the tree. It and its subdirectories contain `ItemTree.items[start:stop]`."""

    path: str
    """Relative to the project's directory, with forward slashes."""
    name: str
    """The part of `path` below the parent node. A chain of directories without other content is one node."""
    depth: int
    start: int
    stop: int


@dataclass(eq=False)
class _Node:
    indices: list[int] = field(default_factory=list)
    children: dict[str, _Node] = field(default_factory=dict)


class ItemTree:
    """Arranges `items` depth first: the items of a directory, and then its subdirectories.

    A directory of one item is no node, and is part of that item's name instead. A row is an index into `items`, or the
    bitwise complement of an index into `directories`.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        self.directories: list[Directory] = []
        """In depth-first order."""
        self._order: list[int] = []
        self._parents: list[int] = []
        root, self._root_path = _descend_chain(_build_nodes(items), "")
        self._add_content(root, self._root_path, -1, 0)
        self.items = [items[index] for index in self._order]
        self._starts = np.array([directory.start for directory in self.directories], np.intp)
        self._stops = np.array([directory.stop for directory in self.directories], np.intp)
        self._directory_rows = self._starts + np.arange(len(self.directories))
        self._rows = np.insert(np.arange(len(items)), self._starts, ~np.arange(len(self.directories)))
        self._suffix = _find_common_suffix([item.name for item in items if not item.is_image_set])

    def get_parent(self, index: int) -> Directory | None:
        """Return the node that directly contains the item `index`, or None at the top level."""
        return self.directories[self._parents[index]] if self._parents[index] >= 0 else None

    def get_short_name(self, index: int) -> str:
        """Return the name of the item `index` below its parent node, without the suffix that all scans share."""
        item, parent = self.items[index], self.get_parent(index)
        if item.is_image_set and item.name == ".":
            return item.stem
        name = item.name.removeprefix(f"{parent.path if parent else self._root_path}/")
        return name.removesuffix(self._suffix) or name

    def find_ancestors(self, index: int) -> np.ndarray:
        """Return the indices of the directories that contain the item `index`, outermost first."""
        return np.flatnonzero((self._starts <= index) & (index < self._stops))

    def count_by_directory(self, item_mask: np.ndarray) -> np.ndarray:
        """Return the number of items of the boolean `item_mask` in and below each directory."""
        cumulative_counts = np.concatenate([[0], np.cumsum(item_mask)])
        return cumulative_counts[self._stops] - cumulative_counts[self._starts]

    def list_rows(self, item_mask: np.ndarray, collapsed_mask: np.ndarray) -> np.ndarray:
        """Return the rows of the items in `item_mask` and of their directories, without the content of collapsed ones.

        The masks are boolean, with one element for each item and for each directory.
        """
        is_listed = np.insert(item_mask, self._starts, self.count_by_directory(item_mask) > 0)
        content_starts = self._directory_rows[collapsed_mask] + 1
        content_stops = (self._stops + np.searchsorted(self._starts, self._stops))[collapsed_mask]
        length = len(self._rows) + 1
        nesting_changes = np.bincount(content_starts, minlength=length) - np.bincount(content_stops, minlength=length)
        return self._rows[is_listed & (np.cumsum(nesting_changes)[:-1] == 0)]

    def _add_content(self, node: _Node, path: str, parent_index: int, depth: int) -> None:
        indices, subdirectories = [*node.indices], []
        for name, child in node.children.items():
            descendant, chain_name = _descend_chain(child, name)
            if len(descendant.indices) == 1 and not descendant.children:
                indices += descendant.indices
            else:
                subdirectories.append((descendant, chain_name))
        self._order += sorted(indices)
        self._parents += [parent_index] * len(indices)
        for child, name in subdirectories:
            index, start, child_path = len(self.directories), len(self._order), _join_path(path, name)
            self.directories.append(Directory(child_path, name, depth, start, start))
            self._add_content(child, child_path, index, depth + 1)
            self.directories[index] = Directory(child_path, name, depth, start, len(self._order))


def _build_nodes(items: Sequence[Item]) -> _Node:
    nodes = {"": _Node()}

    def add_node(path: str) -> _Node:
        parent_path, _, name = path.rpartition("/")
        nodes[path] = (nodes.get(parent_path) or add_node(parent_path)).children[name] = _Node()
        return nodes[path]

    for index, item in enumerate(items):
        path = item.name.rpartition("/")[0]
        (nodes.get(path) or add_node(path)).indices.append(index)
    return nodes[""]


def _descend_chain(node: _Node, path: str) -> tuple[_Node, str]:
    """Follow the directories that contain only one subdirectory, and return the last with its extended `path`."""
    while not node.indices and len(node.children) == 1:
        name, node = next(iter(node.children.items()))
        path = _join_path(path, name)
    return node, path


def _join_path(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name


def _find_common_suffix(names: list[str]) -> str:
    """Return the longest suffix of all `names` that starts with a separator. One name has none."""
    first_filename = names[0].rpartition("/")[2] if len(names) > 1 else ""
    suffixes = (first_filename[match.start() :] for match in _SUFFIX_SEPARATOR.finditer(first_filename))
    return next((suffix for suffix in suffixes if all(name.endswith(suffix) for name in names)), "")
