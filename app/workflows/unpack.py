"""Unpack a recording, or a file of several point clouds, into one file for each scan."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.core.fingerprint import hash_files
from scanmend.app.io.cameras.calibration_fields import Calibration
from scanmend.app.io.images import encode_png
from scanmend.app.io.manifest import identify_item
from scanmend.app.io.output_transaction import OutputTransaction
from scanmend.app.io.scans.e57 import iterate_e57_scans
from scanmend.app.io.scans.grids import encode_npy
from scanmend.app.io.scans.laser import iterate_ptx_scans
from scanmend.app.io.scans.ply import encode_ply
from scanmend.app.io.scans.recordings import iterate_depth_frames
from scanmend.app.io.scans.registry import RECORDING_SUFFIXES
from scanmend.app.project.protected_files import ProtectedFiles
from scanmend.app.utils.atomic_write import encode_json
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.progress import ProgressCallback, ignore_progress

_CLOUD_READERS = {".e57": iterate_e57_scans, ".ptx": iterate_ptx_scans}
SUFFIXES = (*RECORDING_SUFFIXES, *_CLOUD_READERS)


def unpack_recording(
    source: Path, output_directory: Path, frame_stride: int = 1, progress_callback: ProgressCallback = ignore_progress
) -> BatchReport:
    """Write the scans of `source` to `output_directory`. Of each topic, every `frame_stride`-th frame is written."""
    if source.suffix.lower() not in SUFFIXES:
        raise ScanmendError(
            f"Cannot unpack {source}: only {', '.join(SUFFIXES)} files contain several scans.", path=source
        )
    identity = identify_item(source, source.stem, hash_files(source))
    transaction = OutputTransaction(output_directory.absolute(), ProtectedFiles(), "unpacked", source.name, identity)
    with transaction, wrap_read_errors(source):
        if source.suffix.lower() in RECORDING_SUFFIXES:
            scan_count = _write_frames(source, transaction, frame_stride, progress_callback)
        else:
            scan_count = _write_clouds(source, transaction, progress_callback)
        if not scan_count:
            raise ValueError("the file contains no scans")
        transaction.commit()
    return BatchReport("Unpacked", completed_count=scan_count)


def _write_clouds(source: Path, transaction: OutputTransaction, progress_callback: ProgressCallback) -> int:
    cloud_count = 0
    for cloud_count, cloud in enumerate(progress_callback(_CLOUD_READERS[source.suffix.lower()](source), 0), 1):
        stem = f"{source.stem}-{cloud_count:03d}"
        transaction.write_file(f"{stem}.ply", encode_ply(cloud))
        pose = np.eye(4) if cloud.pose is None else cloud.pose
        pose_text = "".join(" ".join(map(repr, row)) + "\n" for row in pose.tolist())
        transaction.write_file(f"{stem}.pose.txt", pose_text.encode())
    return cloud_count


def _write_frames(
    source: Path, transaction: OutputTransaction, frame_stride: int, progress_callback: ProgressCallback
) -> int:
    frame_counts = Counter[str]()
    shared_calibrations: dict[str, Calibration] = {}
    written_count = 0
    for topic, depth, calibration, color_image in progress_callback(iterate_depth_frames(source), 0):
        frame_counts[topic] += 1
        if (frame_counts[topic] - 1) % frame_stride:
            continue
        directory = re.sub(r"\W+", "-", f"{source.stem}{topic}")
        stem = f"{directory}/{frame_counts[topic]:06d}"
        if depth.dtype == np.uint16:
            transaction.write_file(f"{stem}.png", encode_png(depth))
        else:
            transaction.write_file(f"{stem}.npy", encode_npy(depth))
        if color_image is not None:
            transaction.write_file(f"{stem}.color.png", encode_png(color_image))
        if calibration and topic not in shared_calibrations:
            shared_calibrations[topic] = calibration
            transaction.write_file(f"{directory}/intrinsics.json", encode_json(calibration.to_json()))
        elif calibration and calibration != shared_calibrations[topic]:  # the depth unit changed while recording
            transaction.write_file(f"{stem}.camera.json", encode_json(calibration.to_json()))
        written_count += 1
    return written_count
