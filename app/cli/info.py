"""The `info` command."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, print_json, print_table, track_progress
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import parallel_map

type _Summary = dict[str, Any]
"""An entry of the `--json` output, whose keys are public."""


def run_info(
    path: options.DirectoryArgument,
    as_json: options.JsonOption = False,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Describe the scans and image sets at a path, with their labels and the readers' assumptions."""
    project = options.open_project([path], store_directory, intrinsics, depth_scale)
    orphaned_labels = _summarise_orphaned_labels(project)
    if not orphaned_labels:
        project.require_items(None)
    report = BatchReport("Read")
    results = parallel_map(partial(_summarise_item, project), project.all_items)
    summaries = [summary for _, summary in report.collect_results(track_progress(results, len(project.all_items)))]
    if not as_json:
        _print_summaries(summaries)
        for orphan in orphaned_labels:
            print(f"Labels retained for a missing source file: {orphan['name']} ({', '.join(orphan['layers'])})")
    elif path.is_dir():
        print_json({"items": summaries, "errors": report.errors, "labels_without_source": orphaned_labels})
    elif summaries:
        print_json(summaries[0])
    finish_command(report, quiet=True)


def _summarise_orphaned_labels(project: Project) -> list[_Summary]:
    return [
        {
            "name": record.store.get_relative_name(record.source),
            "layers": list(record.metadata),
            "file": str(record.path),
        }
        for record in project.list_orphaned_labels()
    ]


def _summarise_item(project: Project, item: Item) -> _Summary:
    sample = project.read_sample(item)
    outdated_layers = project.list_outdated_layers(item)
    labels = {
        layer: {"origin": metadata.origin, "status": metadata.status}
        | ({"outdated": True} if layer in outdated_layers else {})
        for layer, metadata in project.read_stored_metadata(item).items()
    }
    properties = _summarise_image_set(sample) if isinstance(sample, ImageSet) else _summarise_scan(sample)
    return {"name": item.name, **properties, "labels": labels, "assumed": list(sample.assumed)}


def _summarise_image_set(image_set: ImageSet) -> _Summary:
    width, height = image_set.photos[0].full_size
    return {"width": width, "height": height, "pictures": len(image_set.photos), "has_cameras": image_set.has_cameras}


def _summarise_scan(scan: ScanOrCloud) -> _Summary:
    """A cloud has the keys of a scan, with None for those that need a grid."""
    height, width = (None, None) if isinstance(scan, PointCloud) else scan.shape
    valid_depths = np.zeros(0) if isinstance(scan, PointCloud) else scan.depth[scan.valid]
    return {
        "width": width,
        "height": height,
        "valid_points": int(np.count_nonzero(scan.valid)),
        "median_depth_m": round(float(np.median(valid_depths)), 6) if len(valid_depths) else None,
        "metres_per_unit": scan.metres_per_unit,
        "camera": None if isinstance(scan, PointCloud) else vars(scan.camera),
        "has_picture": scan.picture is not None,
        "has_pose": scan.pose is not None,
    }


def _print_summaries(summaries: list[_Summary]) -> None:
    """Print a table of the scans, a table of the image sets, and each assumption once."""
    if rows := [_format_scan_row(summary) for summary in summaries if "pictures" not in summary]:
        print_table([["scan", "size", "points", "median depth", "labels"], *rows])
    if rows := [_format_image_set_row(summary) for summary in summaries if "pictures" in summary]:
        print_table([["image set", "size", "images", "cameras", "labels"], *rows])
    item_counts = Counter(assumption for summary in summaries for assumption in dict.fromkeys(summary["assumed"]))
    for assumption, item_count in item_counts.items():
        print(f"Assumed for {item_count} of {len(summaries)}: {assumption}")


def _format_scan_row(summary: _Summary) -> list[str]:
    median_depth = "-" if summary["median_depth_m"] is None else f"{summary['median_depth_m']:.3f} m"
    return _format_row(summary, f"{summary['valid_points']:,}", median_depth)


def _format_image_set_row(summary: _Summary) -> list[str]:
    return _format_row(summary, str(summary["pictures"]), "yes" if summary["has_cameras"] else "no")


def _format_row(summary: _Summary, *properties: str) -> list[str]:
    labels = ", ".join(
        f"{layer} ({'outdated' if 'outdated' in metadata else metadata['status']})"
        for layer, metadata in summary["labels"].items()
    )
    size = "no grid" if summary["width"] is None else f"{summary['width']} x {summary['height']}"
    return [summary["name"], size, *properties, labels or "none"]
