"""The clicks and box that identify one object to a promptable segmentation model."""

from dataclasses import dataclass

Pixel = tuple[float, float]
"""(column, row). The centre of the first pixel is (0, 0)."""


@dataclass(frozen=True)
class Prompt:
    """The prompt for one object, in image pixel coordinates."""

    positive_points: tuple[Pixel, ...] = ()
    """Positive clicks, which lie on the object."""
    negative_points: tuple[Pixel, ...] = ()
    """Negative clicks, which lie off the object."""
    box: tuple[float, float, float, float] | None = None
    """Left, top, right and bottom pixel of a box around the object."""
