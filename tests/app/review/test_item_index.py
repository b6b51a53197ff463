from pathlib import Path

import numpy as np

from scanmend.app.io.items import Item
from scanmend.app.review.item_index import NO_LABELS, Facet, ItemIndex, sort_indices

A, B, C, D = (Item(f"{name}.png", name, Path()) for name in "aBcd")


def test_match_query_unites_values_and_intersects_facets():
    index = ItemIndex()
    index.set_items([B, C, D])
    index.set_terms("parts", B, [(Facet.STATUS, "draft"), (Facet.CLASS, "nut")])
    index.set_terms("parts", B, [(Facet.STATUS, "submitted"), (Facet.CLASS, "nut"), (Facet.CLASS, "bolt")])
    index.set_terms("parts", C, [(Facet.STATUS, "draft"), (Facet.CLASS, "bolt")])
    index.set_terms("parts", D, [(Facet.STATUS, "approved")])
    index.set_terms("poses", A, [(Facet.STATUS, "draft")])
    index.set_number("score", C, 0.5)
    index.set_items([A, B, C])

    def match_items(filters, text=""):
        return index.get_items(index.match_query(["parts"], filters, text))

    assert match_items({Facet.STATUS: {"draft", NO_LABELS}}) == [A, C]
    assert match_items({Facet.STATUS: {"submitted"}, Facet.CLASS: {"bolt"}, Facet.TAG: set()}) == [B]
    assert match_items({}, "b.PNG") == [B]
    assert index.count_values(["parts"], Facet.STATUS) == {"draft": 1, "submitted": 1}
    np.testing.assert_equal(index.get_column("score"), [np.nan, np.nan, 0.5])
    assert index.find_index(D) is None


def test_sort_indices_puts_missing_numbers_last():
    columns, mask = [np.array([np.nan, 2, 1, np.nan, 0]), np.array([2, 0, 0, 1, 0])], np.arange(5) < 4
    assert sort_indices(mask, columns).tolist() == [2, 1, 3, 0]
    assert sort_indices(mask, columns, is_reversed=True).tolist() == [1, 2, 0, 3]
