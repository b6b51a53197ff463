"""The base class that connects the session to the views of one item type."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QObject

from scanmend.app.core.edit import Edit
from scanmend.app.core.scan import Scan
from scanmend.app.editing.error_regions import find_error_regions
from scanmend.app.visualization.overlays import ERROR_COLOURS
from scanmend.widgets.session.display import Display
from scanmend.widgets.session.predictor import Predictor
from scanmend.widgets.session.workspace import Workspace
from scanmend.widgets.views.base import View
from scanmend.widgets.views.groups import Pane, ViewGroup

_VERSION_LEGEND = {"right": "both", "false": "only theirs", "missed": "only ours"}
"""The titles of the kinds of error while two versions of the labels are compared."""
_HOLE_SEARCH_RADIUS_PX = 64

type ErrorSearch = Callable[[], Sequence[tuple[float, ...]]]
"""Returns the arguments of `zoom_to_box` for the connected errors, largest first. It runs on a worker thread."""


class Presenter(QObject):
    """Owns views and sets their content. It is called only while the current item is of its type."""

    def __init__(self, workspace: Workspace, predictor: Predictor, display: Display) -> None:
        super().__init__(display)
        self.workspace = workspace
        self.predictor = predictor
        self.display = display
        self.view_groups: list[ViewGroup[Any]] = []
        """All its views, in layout order."""

    @property
    def is_idle(self) -> bool:
        """Whether no update of the views is pending."""
        return True

    def get_panes(self) -> list[Pane]:
        """Return the panes of the current `Style.view_layout`."""
        raise NotImplementedError

    def draw_document(self, document: Any, /) -> None:
        """Update the canvases and `display.scores` from `document`, redrawing only what has changed."""
        raise NotImplementedError

    def clear_views(self, message: str) -> None:
        """Empty the views, and display `message` in them."""
        raise NotImplementedError

    def draw_edit(self, document: Any, edit: Edit, /) -> bool:
        """Draw `edit` incrementally. Return False to request a full `draw_document` instead."""
        return False

    def on_edit_committed(self, document: Any, /) -> None:
        """Update the views after an undo step of `document` is committed, undone or redone."""
        self.draw_document(document)

    def show_side_view(self) -> None:
        """Move the 3D views to a side viewpoint."""
        raise NotImplementedError

    def get_error_map(self) -> np.ndarray | None:
        """Return the prediction's error codes, in the order of `ERROR_COLOURS`, even if they are not displayed."""
        raise NotImplementedError

    def create_error_search(self) -> ErrorSearch:
        """Return the search for the errors of the current labels. By default it searches `get_error_map`."""
        error_map = self.get_error_map()
        return list if error_map is None else partial(find_error_regions, error_map)

    def zoom_to_box(self, box: Any, /) -> None:
        """Zoom to `box` in the error map: the coordinates of its minimum corner, followed by its size."""
        raise NotImplementedError

    def pick_element(self, view: View, xy: np.ndarray) -> tuple[str, int] | None:
        """Return the layer and the flat index at the coordinates `xy` of `view`, or None if there is no element."""
        pixel = view.pick_pixel(xy)
        return None if pixel is None else (self.predictor.task, pixel)

    def locate_element(self, view: View, layer: str, index: int) -> np.ndarray | None:
        """Return the coordinates in `view` of the flat `index` of `layer`, or None if `view` does not show it.

        A pixel without a point is located in 3D at the nearest pixel that has one.
        """
        image = view.canvas.image
        if image is None or index >= np.prod(image.shape):
            return None
        xy = view.locate_pixel(index)
        if xy is None and isinstance(image, Scan) and not image.valid.flat[index]:
            return view.locate_pixel(_find_nearest_valid_pixel(image, index))
        return xy

    def create_comparison_panes(self, group: ViewGroup[Any], error_kinds: Sequence[str]) -> list[Pane]:
        """Return the label, prediction and error panes of `group`, with a legend of `error_kinds`."""
        primary_caption, prediction_caption = self.display.captions
        titles = _VERSION_LEGEND if self.predictor.other_version else {}
        legend_html = format_legend({titles.get(name, name): ERROR_COLOURS[name] for name in error_kinds})
        return [
            Pane(group[0], primary_caption),
            Pane(group[1], prediction_caption),
            Pane(group[2], legend_html, is_rich_text=True),
        ]


def _find_nearest_valid_pixel(scan: Scan, pixel: int) -> int:
    """Return the flat index of the valid pixel that is nearest to `pixel`, or `pixel` if there is none nearby."""
    centre = np.array(divmod(pixel, scan.shape[1]))
    (top, left), (bottom, right) = (centre - _HOLE_SEARCH_RADIUS_PX).clip(0), centre + _HOLE_SEARCH_RADIUS_PX
    offsets = np.argwhere(scan.valid[top:bottom, left:right]) - (centre - (top, left))
    return pixel + int(offsets[np.square(offsets).sum(axis=1).argmin()] @ (scan.shape[1], 1)) if len(offsets) else pixel


def format_legend(colours: Mapping[str, tuple[int, int, int]]) -> str:
    """Return HTML for a row of coloured squares, from RGB `colours` by name."""
    return " ".join(f'<span style="color:rgb{colour}">■</span>&nbsp;{name}' for name, colour in colours.items())
