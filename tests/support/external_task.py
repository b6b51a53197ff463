"""A task that is defined outside the package: the mask of the points above a floor at 1 m."""

from contextlib import contextmanager

from scanmend import register_task
from scanmend.app.core.layer_types import MASK_VALUE, MaskLayerType
from scanmend.app.core.prediction import MaskPrediction
from scanmend.app.tasks.base import Method, Metrics, Task
from scanmend.app.tasks.decoding import decode_mask
from scanmend.app.tasks.registry import unregister_task


class DiceMetrics(Metrics):
    """The Dice coefficient, which no built-in task computes."""

    main_name = "dice"
    main_title = "Dice"

    def compute_scores(self, item, truth, metadata, prediction):
        is_true = truth == MASK_VALUE
        return {"dice": float(2 * (is_true & prediction.mask).sum() / (is_true.sum() + prediction.mask.sum()))}


def predict_raised_points(scan, options):
    """Return probability 1 where the depth of `scan` is below 0.95 m."""
    return MaskPrediction((scan.valid & (scan.depth < 0.95)).astype("float32"), options.threshold)


RAISED_TASK = Task(
    layer_type=MaskLayerType("raised"),
    metrics=DiceMetrics(),
    decode_layer=decode_mask,
    methods={"raised": Method("Points above the floor", predict_raised_points)},
)


@contextmanager
def register_temporarily(task):
    """Register `task` for the duration of the block."""
    register_task(task)
    try:
        yield
    finally:
        unregister_task(task.name)
