"""Access to the real data that docs/benchmarks.md calls DATA."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scanmend import Project, Scan, read_scan
from scanmend.app.io.images import read_image_file
from scanmend.app.io.items import Item


def read_real_scans(data_directory: Path, name: str, truth_suffix: str) -> Iterator[tuple[Item, Scan, np.ndarray]]:
    """Yield each scan in `scans/<name>` with its H x W ground truth: depth in metres for EXR, otherwise a mask."""
    project = Project(data_directory / "scans" / name)
    for item in project:
        path = data_directory / "truth" / name / f"{item.stem}{truth_suffix}"
        yield (
            item,
            project.read_scan(item, "A benchmark"),
            read_scan(path).depth if path.suffix == ".exr" else read_image_file(path),
        )


def read_bop_scans(data_directory: Path, name: str) -> Iterator[tuple[Scan, np.ndarray]]:
    """Yield each scan of the BOP dataset `bop/<name>`, with H x W instance ids from its visible masks."""
    for path in sorted((data_directory / "bop" / name).glob("test/*/depth/*.png")):
        scan = read_scan(path)
        assert isinstance(scan, Scan)
        true_ids = np.zeros(scan.shape, np.uint16)
        for instance_id, mask_path in enumerate(sorted(path.parent.parent.glob(f"mask_visib/{path.stem}_*.png")), 1):
            true_ids[read_image_file(mask_path) > 0] = instance_id
        yield scan, true_ids


def list_bop_pose_files(data_directory: Path, name: str) -> list[Path]:
    """Return the `scene_gt.json` of each scene of the BOP dataset `bop/<name>`, in order."""
    return sorted((data_directory / "bop" / name).glob("test/*/scene_gt.json"))


def copy_files(source_directory: Path, target_directory: Path) -> Path:
    """Copy the files of `source_directory`, without their read-only permissions, and return `target_directory`."""
    target_directory.mkdir(parents=True)
    for path in source_directory.iterdir():
        shutil.copyfile(path, target_directory / path.name)
    return target_directory
