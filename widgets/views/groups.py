"""Groups of views that share a viewpoint."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from scanmend.widgets.views.base import View


class Pane(NamedTuple):
    """A view in a layout, with its caption."""

    view: View
    caption: str
    is_rich_text: bool = False
    """Whether `caption` is HTML. It must be false if the caption contains user-supplied text."""


class ViewGroup[ViewType: View]:
    """Views of one class that share a viewpoint: usually those of the labels, the prediction and the errors."""

    def __init__(self, views: Iterable[ViewType]) -> None:
        self._views = [*views]
        for view in self._views:
            view.viewpoint_changed.connect(self.set_viewpoint)

    def __getitem__(self, index: int) -> ViewType:
        return self._views[index]

    def __iter__(self) -> Iterator[ViewType]:
        return iter(self._views)

    def set_viewpoint(self, viewpoint: Any) -> None:
        """Set `viewpoint` on every view."""
        for view in self._views:
            view.set_viewpoint(viewpoint)

    def sync_viewpoints(self) -> None:
        """Copy the first view's viewpoint to the others."""
        if viewpoint := self._views[0].viewpoint:
            self.set_viewpoint(viewpoint)
