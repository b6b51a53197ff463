"""Select views of one scene for validation."""

from collections.abc import Sequence

import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.multiview.views import describe_viewpoints


def select_validation_views(scans: Sequence[Scan], validation_fraction: float) -> list[int]:
    """Return the indices of a contiguous group of two or more posed `scans`: an arc of a turntable.

    Interleaved views would be near-duplicates of training views. Of the groups that consist of one view and its
    nearest neighbours, this selects the one whose views are furthest from all the rest.
    """
    descriptors = describe_viewpoints(scans)
    distances = np.linalg.norm(descriptors[:, None] - descriptors, axis=2)
    count = min(max(round(validation_fraction * len(scans)), 1), len(scans) - 1)
    orders = np.argsort(distances, axis=1, kind="stable")
    separations = [distances[np.ix_(order[:count], order[count:])].min(axis=1).mean() for order in orders]
    return sorted(orders[np.argmax(separations), :count].tolist())
