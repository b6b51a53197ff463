"""COCO box and mask average precision, computed by pycocotools."""

import io
from collections.abc import Collection, Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np

from scanmend.app.core.parts import DEFAULT_CLASS, compute_bounding_box, iterate_instance_pixels
from scanmend.app.io.labels.rle import encode_rle

type Record = dict[str, Any]

_MAX_DETECTIONS_PER_SCAN = 500


class Detections(NamedTuple):
    """The ground truth and predicted instances of one scan of `shape`, as records from `build_coco_records`."""

    shape: tuple[int, int]
    ground_truth: list[Record]
    predictions: list[Record]
    has_boxes: bool = True
    """False for a point cloud, which counts only towards the mask AP."""


def build_coco_records(
    instance_ids: np.ndarray, classes: Mapping[int, str], scores: Mapping[int, float], ignored_ids: Collection[int] = ()
) -> list[Record]:
    """Return a COCO annotation for each instance in the H x W `instance_ids`.

    Instances in `ignored_ids` are crowd annotations, which cause neither false negatives nor false positives.
    """
    return [
        {
            "segmentation": encode_rle(pixels, instance_ids.shape),
            "bbox": list(compute_bounding_box(pixels, instance_ids.shape[1])),
            "area": len(pixels),
            "class": classes.get(instance_id, DEFAULT_CLASS),
            "score": scores.get(instance_id, 1.0),
            "iscrowd": int(instance_id in ignored_ids),
        }
        for instance_id, pixels in iterate_instance_pixels(instance_ids)
    ]


def compute_average_precision(scans: Sequence[Detections]) -> dict[str, float]:
    """Return the box and mask AP of `scans`, over IoU thresholds from 0.5 to 0.95; none without ground truth."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    class_names = sorted({record["class"] for scan in scans for record in (*scan.ground_truth, *scan.predictions)})

    def build_dataset(records_by_scan: list[list[Record]]) -> COCO:
        records = [(image_id, record) for image_id, records in enumerate(records_by_scan) for record in records]
        coco = COCO()
        coco.dataset = {
            "images": [
                {"id": index, "height": scan.shape[0], "width": scan.shape[1]} for index, scan in enumerate(scans)
            ],
            "categories": [{"id": index} for index in range(len(class_names))],
            "annotations": [
                {**record, "id": record_id, "image_id": image_id, "category_id": class_names.index(record["class"])}
                for record_id, (image_id, record) in enumerate(records, 1)
            ],
        }
        coco.createIndex()
        return coco

    scores = {}
    with redirect_stdout(io.StringIO()):  # pycocotools prints its progress
        ground_truth = build_dataset([scan.ground_truth for scan in scans])
        predictions = build_dataset([scan.predictions for scan in scans])
        for iou_type, metric_name in (("bbox", "box_ap"), ("segm", "mask_ap")):
            image_ids = [index for index, scan in enumerate(scans) if scan.has_boxes or iou_type == "segm"]
            if not image_ids:
                continue
            evaluation = COCOeval(ground_truth, predictions, iou_type)
            evaluation.params.imgIds = image_ids
            evaluation.params.maxDets = [_MAX_DETECTIONS_PER_SCAN]
            evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 1e10]], ["all"]
            evaluation.evaluate()
            evaluation.accumulate()
            precisions = evaluation.eval["precision"]
            if (defined_precisions := precisions[precisions >= 0]).size:
                scores[metric_name] = float(defined_precisions.mean())
    return scores
