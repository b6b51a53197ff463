"""An inverted index of a project's items, which filters and sorts them on arrays."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from enum import StrEnum

import numpy as np

from scanmend.app.io.items import Item
from scanmend.app.review.item_tree import ItemTree


class Facet(StrEnum):
    """A property by which items are filtered. An item may have several values of one facet, or none."""

    STATUS = "status"
    AUTHOR = "author"
    TAG = "tag"
    CLASS = "class"
    SPLIT = "split"
    ERROR = "error"
    FLAG = "flag"


NO_LABELS = "no labels"
"""The value of `Facet.STATUS` that matches the items without any other."""

type Term = tuple[Facet, str]
"""A facet and one of its values."""


class ItemIndex:
    """Stores terms and numbers for items, each under a scope such as a task or a model.

    A mask or a column has one element for each of `tree.items`.
    """

    def __init__(self) -> None:
        self._ids_by_name: dict[str, int] = {}
        """Ids persist when the items change. Names are unique, and hash several times faster than an `Item`."""
        self._terms: dict[Hashable, dict[int, tuple[Term, ...]]] = defaultdict(dict)
        self._postings: dict[Hashable, dict[Term, set[int]]] = defaultdict(lambda: defaultdict(set))
        self._columns: dict[Hashable, np.ndarray] = {}
        self.set_items(())

    def __len__(self) -> int:
        return len(self._items)

    def set_items(self, items: Sequence[Item]) -> None:
        """Replace the items. Those that remain retain their terms and numbers."""
        self.tree = ItemTree(items)
        self._items = np.fromiter(self.tree.items, object, len(items))
        ids_by_name = self._ids_by_name
        self._ids = np.array([ids_by_name.setdefault(item.name, len(ids_by_name)) for item in self.tree.items], np.intp)
        self._indices_by_id = np.full(len(ids_by_name), -1)
        self._indices_by_id[self._ids] = np.arange(len(items))
        for scope, column in self._columns.items():
            self._columns[scope] = np.pad(column, (0, len(ids_by_name) - len(column)), constant_values=np.nan)
        self._folded_names: list[str] = []

    def find_index(self, item: Item | None) -> int | None:
        """Return the index of `item` in `tree.items`, or None if it is not there."""
        item_id = self._ids_by_name.get(item.name) if item else None
        return None if item_id is None or self._indices_by_id[item_id] < 0 else int(self._indices_by_id[item_id])

    def get_items(self, indices: np.ndarray) -> list[Item]:
        """Return the items at `indices`, which may also be a mask."""
        return self._items[indices].tolist()

    def set_terms(self, scope: Hashable, item: Item, terms: Iterable[Term]) -> None:
        """Replace the terms of `item` in `scope`."""
        if (item_id := self._ids_by_name.get(item.name)) is None:
            return
        postings = self._postings[scope]
        for term in self._terms[scope].get(item_id, ()):
            postings[term].discard(item_id)
        self._terms[scope][item_id] = terms = tuple(terms)
        for term in terms:
            postings[term].add(item_id)

    def set_number(self, scope: Hashable, item: Item, number: float | None) -> None:
        """Set the element of `item` in the column `scope`. None removes it."""
        if (item_id := self._ids_by_name.get(item.name)) is not None:
            if scope not in self._columns:
                self._columns[scope] = np.full(len(self._ids_by_name), np.nan)
            self._columns[scope][item_id] = np.nan if number is None else number

    def get_number(self, scope: Hashable, item: Item) -> float | None:
        """Return the element of `item` in the column `scope`, or None if it has none."""
        item_id, column = self._ids_by_name.get(item.name), self._columns.get(scope)
        return None if item_id is None or column is None or np.isnan(column[item_id]) else float(column[item_id])

    def clear_scope(self, scope: Hashable) -> None:
        """Remove the terms and the column of `scope`."""
        for table in (self._terms, self._postings, self._columns):
            table.pop(scope, None)

    def clear_scopes(self) -> None:
        """Remove all terms and columns."""
        for scope in {*self._terms, *self._columns}:
            self.clear_scope(scope)

    def get_column(self, scope: Hashable) -> np.ndarray:
        """Return the numbers of `scope`, with NaN for the items that have none."""
        return self._columns[scope][self._ids] if scope in self._columns else np.full(len(self), np.nan)

    def count_values(self, scopes: Iterable[Hashable], facet: Facet) -> dict[str, int]:
        """Return the number of items that have each value of `facet` in `scopes`, in alphabetical order."""
        counts: dict[str, int] = defaultdict(int)
        for scope in scopes:
            for (term_facet, value), item_ids in self._postings[scope].items():
                if term_facet is facet and (count := np.count_nonzero(self._indices_by_id[_to_array(item_ids)] >= 0)):
                    counts[value] += int(count)
        return dict(sorted(counts.items(), key=lambda entry: entry[0].casefold()))

    def match_values(self, scopes: Collection[Hashable], facet: Facet, values: Collection[str]) -> np.ndarray:
        """Return the mask of the items that have any of the `values` of `facet` in any of `scopes`."""
        id_mask = np.zeros(len(self._ids_by_name), bool)
        for scope in scopes:
            for value in values:
                id_mask[_to_array(self._postings[scope].get((facet, value), ()))] = True
        mask = id_mask[self._ids]
        if facet is Facet.STATUS and NO_LABELS in values:
            mask |= ~self.match_values(scopes, facet, self.count_values(scopes, facet))
        return mask

    def match_query(
        self, scopes: Collection[Hashable], filters: Mapping[Facet, Collection[str]], text: str = ""
    ) -> np.ndarray:
        """Return the mask of items whose name contains `text`, and that match each non-empty entry of `filters`."""
        mask = np.ones(len(self), bool)
        if text := text.casefold():
            self._folded_names = self._folded_names or [item.name.casefold() for item in self.tree.items]
            mask = np.array([text in name for name in self._folded_names], bool)
        for facet, values in filters.items():
            if values:
                mask &= self.match_values(scopes, facet, values)
        return mask


def _to_array(item_ids: Collection[int]) -> np.ndarray:
    return np.fromiter(item_ids, np.intp, len(item_ids))


def sort_indices(mask: np.ndarray, columns: Sequence[np.ndarray], *, is_reversed: bool = False) -> np.ndarray:
    """Return the indices in `mask` by ascending `columns`, the first being the primary key. NaN is always last."""
    indices = np.flatnonzero(mask)
    keys = [-column[indices] if is_reversed else column[indices] for column in reversed(columns)]
    return indices[np.lexsort(keys)] if keys else indices
