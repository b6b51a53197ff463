"""Estimate on which side of the camera the projector is, from the shadows in a scan."""

import numpy as np

from scanmend.inference.geometry.kernels import NO_POINT, compiled

SAMPLED_LINE_COUNT = 200
MAX_BASELINE_RATIO = 0.7
MIN_BASELINE_RATIO = 0.1
"""Bounds on the ratio of a shadow's width to the depth step that casts it."""
MIN_SHADOW_WIDTH = 4
MIN_UNSHADOWED_SLOPE = 3.0
"""A surface that recedes from the projector this steeply, in footprints per pixel, cannot be lit."""
PRIOR_VOTE_COUNT = 30
HORIZONTAL_PRIOR = 2.0
"""Most baselines are horizontal, and objects that stand on a surface cast vertical votes regardless."""


def estimate_projector_direction(log_depth: np.ndarray, max_step: float) -> tuple[float, float]:
    """Return the (x, y) direction from the camera to the projector for H x W `log_depth`.

    One component is 0. The other is between -1 and 1, and near 0 without evidence.
    `max_step` is the largest step that noise explains.
    """
    rows = log_depth[:: max(log_depth.shape[0] // SAMPLED_LINE_COUNT, 1)]
    columns = log_depth[:, :: max(log_depth.shape[1] // SAMPLED_LINE_COUNT, 1)].T
    direction_x, direction_y = (_count_votes(np.ascontiguousarray(lines), max_step) for lines in (rows, columns))
    return (direction_x, 0.0) if HORIZONTAL_PRIOR * abs(direction_x) >= abs(direction_y) else (0.0, direction_y)


@compiled
def _count_votes(lines: np.ndarray, max_step: float) -> float:
    """Vote on each depth step along `lines`. Steps down away from the projector have a shadow, and others have none."""
    balance, vote_count = 0.0, 0
    for line in lines:
        previous_index = -1
        for index in range(len(line)):
            if line[index] >= NO_POINT:
                continue
            if previous_index >= 0:
                step = line[index] - line[previous_index]
                distance = index - previous_index
                if abs(step) > max(MIN_UNSHADOWED_SLOPE * distance, max_step):
                    balance += np.sign(step)
                    vote_count += 1
                elif distance > MIN_SHADOW_WIDTH and MIN_BASELINE_RATIO * abs(
                    step
                ) < distance < MAX_BASELINE_RATIO * abs(step):
                    balance -= np.sign(step)
                    vote_count += 1
            previous_index = index
    return balance / (vote_count + PRIOR_VOTE_COUNT)
