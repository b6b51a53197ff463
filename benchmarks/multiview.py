"""Multi-view artefact labels: `multiview MESHES DATA [real] [simulated]`."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scanmend import Project, Scan, load_model
from scanmend.app.io.images import read_image_file
from scanmend.app.io.meshes.triangles import find_meshes
from scanmend.app.multiview.consensus import label_views
from scanmend.app.multiview.meshing import reconstruct_mesh
from scanmend.app.simulation.config import SimulationConfig
from scanmend.app.simulation.scanner import SimulatedScan
from scanmend.app.workflows.clean_scans import remove_artefacts
from scanmend.benchmarks.tables import print_header, print_row
from scanmend.benchmarks.timing import measure_open3d_filter_seconds, measure_seconds
from scanmend.inference.label_values import ARTEFACT, KEEP, UNKNOWN

type Layers = Sequence[np.ndarray]

_SCORE_TITLES = "Recall", "Good points lost", "IoU"
_LABEL_TITLES = "Views", "Seconds", "Unknown", "Flagged"


def score_layers(scans: Sequence[Scan], predicted: Layers, certain: Layers, removed: Layers) -> np.ndarray:
    """Return recall and loss against `certain`, pooled over the views, and the mean IoU against `removed`.

    An unknown prediction counts as not flagged.
    """
    flags = [layer[scan.valid] == ARTEFACT for scan, layer in zip(scans, predicted, strict=True)]
    pooled_truth = np.concatenate([layer[scan.valid] for scan, layer in zip(scans, certain, strict=True)])
    pooled_flags = np.concatenate(flags)
    ious = []
    for scan, flagged, layer in zip(scans, flags, removed, strict=True):
        truth = layer[scan.valid]
        union_count = np.count_nonzero((flagged & (truth == KEEP)) | (truth == ARTEFACT))
        ious.append(np.count_nonzero(flagged & (truth == ARTEFACT)) / union_count if union_count else 1.0)
    recall, loss = (pooled_flags[pooled_truth == value].mean() for value in (ARTEFACT, KEEP))
    return np.array([recall, loss, np.mean(ious)])


def format_scores(scores: np.ndarray) -> list[str]:
    """Format recall, the fraction of good points lost, and IoU as table cells."""
    return [f"{scores[0]:.3f}", f"{scores[1]:.2%}", f"{scores[2]:.3f}"]


def time_labelling(scans: Sequence[Scan]) -> tuple[Layers, list[str]]:
    """Return the multi-view layers, and the table cells for `_LABEL_TITLES`."""
    start_time = time.perf_counter()
    layers = list(label_views(scans))
    duration = time.perf_counter() - start_time
    values = np.concatenate([layer[scan.valid] for layer, scan in zip(layers, scans, strict=True)])
    fractions = (f"{(values == value).mean():.2%}" for value in (UNKNOWN, ARTEFACT))
    return layers, [str(len(scans)), f"{duration:.2f}", *fractions]


def read_sequence(directory: Path) -> tuple[list[str], list[Scan]]:
    """Return the file stem and the scan of each view in `directory`."""
    project = Project(directory)
    return [item.path.stem for item in project], [project.read_scan(item, "A benchmark") for item in project]


def benchmark_real(data_directory: Path) -> None:
    """Print the scores on the PhoXi turntable objects, and the label counts on sequences with no ground truth."""
    sequences = data_directory / "sequences"
    list(label_views(read_sequence(sequences / "dragon")[1][:3]))  # loads the compiled kernels before the timings
    print_header("Set", *_LABEL_TITLES, *_SCORE_TITLES)
    object_scores = []
    for name in ("david", "duck"):
        stems, scans = read_sequence(sequences / "phoxi-turntable" / name)
        truth_directory = data_directory / "truth" / "phoxi-turntable"
        certain, removed = (
            [read_image_file(truth_directory / kind / name / "depth" / f"{stem}.artefacts.png") for stem in stems]
            for kind in ("certain", "removed")
        )
        layers, cells = time_labelling(scans)
        object_scores.append(score_layers(scans, layers, certain, removed))
        print_row(name, *cells, *format_scores(object_scores[-1]))
    print_row("Mean", *[""] * len(_LABEL_TITLES), *format_scores(np.mean(object_scores, axis=0)))
    for name in ("shelf", "dragon"):
        print_row(name, *time_labelling(read_sequence(sequences / name)[1])[1], *[""] * len(_SCORE_TITLES))


def measure_mesh_error(views: Sequence[SimulatedScan], layers: Layers | None) -> str:
    """Return the mean and 99th percentile distance, in millimetres, from the filtered mesh to the true surface."""
    import open3d as o3d

    scans = [
        view.scan if layers is None else remove_artefacts(view.scan, layers[index]) for index, view in enumerate(views)
    ]
    vertices = reconstruct_mesh(scans)[0].astype(np.float32)
    surfaces = o3d.t.geometry.RaycastingScene()
    for solid in (*views[0].scene.parts, *views[0].scene.background):
        surfaces.add_triangles(solid.world_vertices.astype(np.float32), solid.faces.astype(np.uint32))
    distances = 1000 * surfaces.compute_distance(vertices).numpy()
    return f"{distances.mean():.3f} / {np.percentile(distances, 99):.2f}"


def benchmark_simulated(mesh_directory: Path) -> None:
    """Print scores, mesh errors and timings on three simulated turntables."""
    model = load_model("artefacts")
    mesh_errors = {}
    print_header("Set", *_LABEL_TITLES, *_SCORE_TITLES)
    for index in range(3):
        name = f"Turntable {index + 1}"
        simulation = SimulationConfig("turntable", 19, 970 + index, meshes=find_meshes(mesh_directory / "test"))
        views = [simulation.simulate_scan(view_index) for view_index in range(simulation.count)]
        scans, truth = [view.scan for view in views], [view.artefacts for view in views]
        list(label_views(scans[:3]))
        layers, cells = time_labelling(scans)
        print_row(name, *cells, *format_scores(score_layers(scans, layers, truth, truth)))
        predicted = [model.predict(scan).values for scan in scans]
        mesh_errors[name] = [measure_mesh_error(views, selected) for selected in (None, layers, predicted)]
    print_header("Mesh to true surface, mm: mean / 99%", "Unfiltered", "By labels", "By the model")
    for name, errors in mesh_errors.items():
        print_row(name, *errors)
    print_header("19 views", "38 views", "Open3D's filter on the 19")
    durations = measure_seconds(lambda: list(label_views(scans))), measure_seconds(lambda: list(label_views(scans * 2)))
    print_row(*(f"{duration:.2f} s" for duration in (*durations, sum(map(measure_open3d_filter_seconds, scans)))))


if __name__ == "__main__":
    sections = sys.argv[3:] or ["real", "simulated"]
    if "real" in sections:
        benchmark_real(Path(sys.argv[2]))
    if "simulated" in sections:
        benchmark_simulated(Path(sys.argv[1]))
