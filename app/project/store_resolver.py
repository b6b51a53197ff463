"""Resolve the store that owns a directory: the nearest one at or above it, whichever directory was opened.

A store is created only where no ancestor has one. Stores still nest when the parent of a labelled directory is opened,
or one project is moved into another. Each store then continues to own its subtree.
"""

from collections.abc import Sequence
from pathlib import Path

from scanmend.app.project.label_store import LabelStore, find_roots_above, find_roots_below
from scanmend.app.project.renames import rebase_path


class StoreResolver:
    """The stores of the opened `directories`.

    If none exists, one is created in `default_root`. With `external_path`, that single store owns everything.
    """

    def __init__(self, default_root: Path, directories: Sequence[Path], external_path: Path | None) -> None:
        self.default_root = default_root
        self.directories = list(directories)
        self.external_path = external_path
        self._external_store = external_path and LabelStore(external_path, default_root, is_external=True)
        self._stores_by_root: dict[Path, LabelStore] = {}
        self._chains: dict[Path, list[LabelStore]] = {}
        self._owners: list[LabelStore] | None = None

    def invalidate_cache(self) -> None:
        """Discard what is cached about the directory tree."""
        self._chains = {}
        self._owners = None

    def get_owner(self, directory: Path) -> LabelStore:
        """Return the store that contains the labels of the items in `directory`."""
        return self.get_chain(directory)[0]

    def get_chain(self, directory: Path) -> list[LabelStore]:
        """Return the stores that can contain data for `directory`, nearest first."""
        if self._external_store:
            return [self._external_store]
        chain = self._chains.get(directory)
        if chain is None:
            roots = find_roots_above(directory) or [self.default_root]
            chain = self._chains[directory] = [self._get_store_at(root) for root in roots]
        return chain

    def get_settings_store(self, directory: Path) -> LabelStore:
        """Return the nearest store that has a settings file, or else the owner of `directory`."""
        chain = self.get_chain(directory)
        if len(chain) == 1:
            return chain[0]
        return next((store for store in chain if store.has_settings), chain[0])

    def list_owners(self) -> list[LabelStore]:
        """Return the stores, existing or not, that own an opened path. The owner of `default_root` is first."""
        if self._external_store:
            return [self._external_store]
        owners = self._owners
        if owners is None:
            nested = [self._get_store_at(root) for path in self.directories for root in find_roots_below(path)]
            file_owners = [chain[0] for chain in list(self._chains.values())]
            owners = self._owners = list(dict.fromkeys([self.get_owner(self.default_root), *nested, *file_owners]))
        return owners

    def list_reachable(self) -> list[LabelStore]:
        """Return the owners and the stores above them, deepest first."""
        stores = dict.fromkeys([*self.list_owners(), *self.get_chain(self.default_root)])
        return sorted(stores, key=lambda store: -len(store.root.parts))

    def list_instantiated(self) -> list[LabelStore]:
        """Return each store that has been requested so far."""
        return [self._external_store] if self._external_store else list(self._stores_by_root.values())

    def refresh_owner(self, directory: Path) -> bool:
        """Discard the cache if a store for `directory` has been created or deleted, and return whether it was."""
        roots = find_roots_above(directory) or [self.default_root]
        is_outdated = not self._external_store and roots != [store.root for store in self.get_chain(directory)]
        if is_outdated:
            self.invalidate_cache()
        return is_outdated

    def rebase_paths(self, old_path: Path, new_path: Path) -> None:
        """Update all paths after the directory `old_path` was renamed to `new_path`."""
        self.default_root = rebase_path(self.default_root, old_path, new_path)
        self.directories = [rebase_path(directory, old_path, new_path) for directory in self.directories]
        for store in self.list_instantiated():
            store.relocate(rebase_path(store.path, old_path, new_path), rebase_path(store.root, old_path, new_path))
        self._stores_by_root = {store.root: store for store in self._stores_by_root.values()}
        self.invalidate_cache()

    def _get_store_at(self, root: Path) -> LabelStore:
        return self._stores_by_root.get(root) or self._stores_by_root.setdefault(root, LabelStore.from_directory(root))
