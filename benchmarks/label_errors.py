"""Inject errors into real part labels, and measure how highly `audit` ranks those scans: `label_errors DATA [SET]`."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from scanmend import load_model
from scanmend.app.core.prediction import Prediction
from scanmend.app.review.disagreement import compute_suspicion, find_instance_disagreements
from scanmend.benchmarks.real_data import read_bop_scans, read_real_scans
from scanmend.benchmarks.tables import print_header, print_row

BOP_DATASETS = ("ycbv", "morobot", "zerograsp")
TRIAL_COUNT = 200
CORRUPTED_FRACTION = 0.2
VARIANT_COUNT = 3
"""The number of independent corruptions of each kind for each scan."""
_SHIFT_RATIO = 0.3
"""The offset of a shifted mask, relative to its width."""


def delete_instance(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the H x W `ids` without the instance at `mask`."""
    return ids * ~mask


def merge_instance(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return `ids` in which the instance at `mask` has the id of the nearest other one."""
    distances = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)
    return np.where(mask, ids.flat[np.where((ids > 0) & ~mask, distances, np.inf).argmin()], ids)


def split_instance(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return `ids` in which the right half of the instance at `mask` has a new id."""
    return np.where(mask & (np.arange(ids.shape[1]) > np.median(np.nonzero(mask)[1])), ids.max() + 1, ids)


def shift_instance(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return `ids` in which the instance at `mask` is moved sideways."""
    offset = round(_SHIFT_RATIO * np.ptp(np.nonzero(mask)[1]))
    return np.where(np.roll(mask, offset, axis=1), ids[mask][0], ids * ~mask)


def add_instance(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return `ids` with a copy of `mask` on the background, at the horizontal offset where most of it fits."""
    copies = (np.roll(mask, offset, axis=1) & (ids == 0) for offset in (-160, -80, 80, 160))
    return np.where(max(copies, key=np.count_nonzero), ids.max() + 1, ids)


CORRUPTIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "Deleted": delete_instance,
    "Merged": merge_instance,
    "Split": split_instance,
    "Shifted": shift_instance,
    "Spurious": add_instance,
}


def generate_variants(ids: np.ndarray, generator: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield `ids`, and then `VARIANT_COUNT` copies for each corruption, each with one random instance corrupted."""
    yield ids
    for corrupt in CORRUPTIONS.values():
        for instance_id in generator.choice(np.unique(ids[ids > 0]), VARIANT_COUNT):
            yield corrupt(ids, ids == instance_id)


def measure_ranking(clean: np.ndarray, corrupted: np.ndarray, generator: np.random.Generator) -> tuple[float, float]:
    """Return the AUROC, and the mean fraction of corrupted scans among the first k of a project that has k.

    `clean` has one suspicion for each of N scans, and `corrupted` is N x variants.
    """
    count, precisions = round(CORRUPTED_FRACTION * len(clean)), []
    for _ in range(TRIAL_COUNT):
        indices, suspicions = generator.choice(len(clean), count, replace=False), clean.copy()
        suspicions[indices] = corrupted[indices, generator.integers(corrupted.shape[1], size=count)]
        precisions.append(np.isin(np.argsort(-suspicions)[:count], indices).mean())
    return float(np.mean(np.sign(corrupted[..., None] - clean) + 1) / 2), float(np.mean(precisions))


def print_rankings(samples: list[tuple[np.ndarray, Prediction, np.ndarray]]) -> None:
    """Print the quality of the ranking for `samples`, each of true ids, a prediction and a valid mask."""
    generator = np.random.default_rng(0)
    suspicions = np.array(
        [
            [
                compute_suspicion(find_instance_disagreements(variant, None, prediction, valid))
                for variant in generate_variants(ids, generator)
            ]
            for ids, prediction, valid in samples
        ]
    )
    clean, corrupted = suspicions[:, 0], suspicions[:, 1:]
    print_header("One instance is", "AUROC", "Precision at k")
    for name, variants in zip(CORRUPTIONS, np.split(corrupted, len(CORRUPTIONS), axis=1), strict=True):
        print_row(name, *measure_ranking(clean, variants, generator))
    print_row("Any of these", *measure_ranking(clean, corrupted, generator))


def main(data_directory: Path, name: str = "tabletop-test") -> None:
    """Predict the scans `name`, or for "bop" those of `BOP_DATASETS`, and print the rankings."""
    model = load_model("parts")
    if name == "bop":
        scans = [entry for dataset in BOP_DATASETS for entry in read_bop_scans(data_directory, dataset)]
    else:
        scans = [(scan, ids.astype(np.uint16)) for _, scan, ids in read_real_scans(data_directory, name, ".parts.png")]
    print(f"{len(scans)} scans")
    print_rankings([(ids, model.predict(scan), scan.valid) for scan, ids in scans])


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
