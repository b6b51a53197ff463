"""The request that a gesture of the Click tool makes, and the record of the mask that it applied."""

from dataclasses import dataclass, field

import numpy as np

from scanmend.app.core.edit import Edit
from scanmend.inference.sam.prompt import Prompt
from scanmend.widgets.plugins.click.alternatives import AlternativesOverlay
from scanmend.widgets.session.documents import Document
from scanmend.widgets.views.base import View


@dataclass(frozen=True, eq=False)
class MaskRequest:
    """A gesture's prompt, and how its mask relates to the previous one."""

    prompt: Prompt
    corrected: AppliedMask | None = None
    """The mask that the new one replaces."""
    first_mask: np.ndarray | None = None
    """The alternative that the user chose, which later clicks correct."""
    mask_index: int | None = None
    """If given, the mask is that alternative of `corrected`, and is not computed from `prompt`."""


@dataclass(eq=False)
class AppliedMask:
    """The most recently applied mask, which Shift+clicks correct."""

    prompt: Prompt
    first_mask: np.ndarray | None
    mask: np.ndarray
    document: Document
    view: View | None
    last_edits: list[Edit]
    """The last undo step, if any, after the mask was applied. A later edit ends the correction."""
    alternatives: list[np.ndarray] = field(default_factory=list)
    """All masks for `prompt`. They are computed after the first one is applied."""
    overlay: AlternativesOverlay | None = None


def unravel_pixel(document: Document, pixel: int) -> tuple[float, float]:
    """Return the (x, y) of the flat index `pixel` in `document`."""
    row, column = divmod(pixel, document.labels.shape[1])
    return column, row


def restrict_mask(mask: np.ndarray, request: MaskRequest, view: View | None, part_ids: np.ndarray | None) -> np.ndarray:
    """Remove from `mask` what `view` clips, and the parts in `part_ids` that `request` does not indicate."""
    from scanmend.app.tasks.parts.geometry_segmenter import exclude_other_parts

    clipped_mask = np.zeros(mask.shape, bool)
    indices = np.flatnonzero(mask)
    clipped_mask.flat[view.clip_pixels(indices) if view else indices] = True
    if part_ids is None:
        return clipped_mask
    return exclude_other_parts(
        clipped_mask, part_ids, request.prompt, request.corrected.mask if request.corrected else None
    )
