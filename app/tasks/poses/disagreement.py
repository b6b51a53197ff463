"""The labelled poses whose mask a prediction matches, but not their orientation or position."""

import numpy as np

from scanmend.app.core.instance_matching import match_instances
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.scan import Scan
from scanmend.app.review.disagreement import Disagreement, ErrorKind
from scanmend.app.tasks.poses.layer import get_poses
from scanmend.app.tasks.poses.metrics import count_matches_by_object
from scanmend.app.tasks.poses.prediction import PosePrediction

_MAX_WRONG_MSSD_RECALL = 0.7
"""The fraction of BOP's MSSD thresholds that a pose passes if its error is above 15% of the diameter."""


def find_wrong_poses(
    scan: Scan, truth: np.ndarray, metadata: LayerMetadata, prediction: PosePrediction
) -> list[Disagreement]:
    """Compare each pose in `metadata` with the prediction of the same mesh that covers its mask in `truth`."""
    matches = match_instances(truth, prediction.values, scan.valid)
    true_poses, predicted_poses = ({pose.id: pose for pose in poses} for poses in (get_poses(metadata), prediction))
    disagreements = []
    for row, column in zip(matches.rows, matches.columns, strict=True):
        target, estimate = true_poses[matches.true_ids[row]], predicted_poses[matches.predicted_ids[column]]
        if target.object == estimate.object and 2 * matches.intersections[row, column] > matches.true_areas[row]:
            counts = count_matches_by_object(scan, prediction.library, [target], [estimate])[target.object]
            if counts.instance_count and counts.mssd <= _MAX_WRONG_MSSD_RECALL:
                disagreements.append(Disagreement(ErrorKind.WRONG_POSE, estimate.effective_score, (target.id,)))
    return disagreements
