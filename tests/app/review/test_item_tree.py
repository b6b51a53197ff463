from pathlib import Path

import numpy as np

from scanmend.app.io.items import Item
from scanmend.app.review.item_tree import ItemTree

NAMES = ["test/1/depth/0.png", "test/1/depth/1.png", "test/2/depth/0.png", "test/a/b/0.png", "test/a/b/1.png"]
NAMES += ["test/a/c.png", "test/z.png"]


def format_rows(tree, item_mask, collapsed_mask):
    rows = tree.list_rows(np.array(item_mask, bool), np.array(collapsed_mask, bool))
    return [tree.get_short_name(row) if row >= 0 else f"{tree.directories[~row].name}/" for row in rows]


def test_tree_joins_chains_and_inlines_single_items():
    tree = ItemTree([Item(name, name, Path()) for name in NAMES])
    assert format_rows(tree, [1] * 7, [0] * 3) == ["2/depth/0", "z", "1/depth/", "0", "1", "a/", "c", "b/", "0", "1"]
    assert [(directory.path, directory.depth) for directory in tree.directories] == [
        ("test/1/depth", 0),
        ("test/a", 0),
        ("test/a/b", 1),
    ]
    assert tree.find_ancestors(6).tolist() == [1, 2]


def test_list_rows_omits_collapsed_content_and_empty_directories():
    tree = ItemTree([Item(name, name, Path()) for name in NAMES])
    assert format_rows(tree, [1] * 7, [1, 1, 0]) == ["2/depth/0", "z", "1/depth/", "a/"]
    assert format_rows(tree, [0, 0, 0, 0, 0, 0, 1], [1, 0, 0]) == ["a/", "b/", "1"]
    assert format_rows(ItemTree([]), [], []) == []
