"""The commands, given a cloud without a grid."""

import json

import numpy as np
import pytest
from clouds import create_sphere_points, write_ply

from scanmend import Project, ScanmendError, load_model
from scanmend.app.io.scans.ply import read_ply
from scanmend.app.workflows.review import review_project
from scanmend.app.workflows.training.training_set import list_approved_items

MAP_ORIGIN = np.array([500_000, 5_400_000, 300])
OUTLIERS = [(0, 0, 0.01), (1.4, 1.2, 0), (-1.3, 0, 1.3)]
POINTS = np.vstack([create_sphere_points(2000, 1), OUTLIERS]) + MAP_ORIGIN
ARTEFACTS = np.repeat([0, 255], [2000, 3])
IDS = np.repeat([1, 2, 0], [500, 1500, 3])


@pytest.fixture
def directory(tmp_path):
    write_ply(tmp_path / "in/a.ply", POINTS, tag=np.arange(len(POINTS)))
    with Project(tmp_path / "in") as project:
        project.write_labels(project.items[0], "artefacts", ARTEFACTS, status="approved")
        project.write_labels(project.items[0], "parts", IDS, classes={1: "base", 2: "lid"}, status="approved")
    return tmp_path / "in"


def test_info_counts_all_points(cli, directory):
    summary = json.loads(cli("info", directory / "a.ply", "--json").out)
    assert (summary["valid_points"], summary["width"]) == (2003, None)
    assert "no grid" in cli("info", directory).out


def test_predict_writes_both_tasks_to_one_cloud_in_source_order(cli, directory, tmp_path):
    cli("predict", directory, "--task", "artefacts", "--out", tmp_path / "out", "--preview")
    write_ply(tmp_path / "predictions/a.ply", POINTS, label=IDS)
    cli("predict", directory, "--task", "parts", "--model", tmp_path / "predictions", "--out", tmp_path / "out")
    cloud = read_ply(tmp_path / "out/a.labelled.ply")
    assert np.array_equal(cloud.xyz, POINTS)
    assert np.array_equal(cloud.fields["artefact"], ARTEFACTS)
    assert np.array_equal(cloud.fields["label"], IDS)
    assert (tmp_path / "out/a.artefacts.preview.png").exists()


def test_export_and_import_keep_labels_and_classes(cli, directory, tmp_path):
    cli("export", directory, "--format", "ply", "--out", tmp_path / "out")
    assert json.loads((tmp_path / "out/a.parts.json").read_text())[1]["box3d"]["centre"] == pytest.approx(
        MAP_ORIGIN, abs=0.5
    )
    write_ply(tmp_path / "copy/a.ply", POINTS)
    cli("import", tmp_path / "copy", tmp_path / "out")
    project = Project(tmp_path / "copy")
    labels = project.labels(project.items[0])
    assert np.array_equal(labels.values["artefacts"], ARTEFACTS)
    assert np.array_equal(labels.values["parts"], IDS)
    assert labels.metadata["parts"].classes == {1: "base", 2: "lid"}


def test_import_matches_reordered_subset_by_position(cli, tmp_path):
    order = np.random.default_rng(0).permutation(len(POINTS))[:1500]
    write_ply(tmp_path / "in/a.ply", np.vstack([POINTS, POINTS[order[0]]]))
    write_ply(tmp_path / "source/a.ply", POINTS[order], label=order + 1)
    cli("import", tmp_path / "in", tmp_path / "source")
    project, expected = Project(tmp_path / "in"), np.zeros(len(POINTS) + 1)
    expected[order], expected[-1] = order + 1, order[0] + 1
    assert np.array_equal(project.labels(project.items[0]).values["parts"], expected)


def test_export_image_format_names_the_cloud(cli, directory, tmp_path):
    assert (
        "export a.ply as ply or pcd"
        in cli("export", directory, "--format", "coco", "--out", tmp_path / "out", status=1).err
    )


def test_export_omits_invalid_points_of_cleaned_scan(cli, scan_directory, tmp_path):
    with Project(scan_directory) as project:
        scan = project.read(project.items[0])
        is_artefact = scan.valid & (np.arange(scan.shape[1]) < 9)
        project.write_labels(project.items[0], "artefacts", is_artefact)
    cli("export", scan_directory, "--format", "ply", "--clean", "--omit-invalid", "--out", tmp_path / "out")
    cloud = read_ply(next((tmp_path / "out").glob("*.cleaned.ply")))
    np.testing.assert_allclose(cloud.xyz, 1000 * scan.points[scan.valid & ~is_artefact], rtol=1e-6)


def test_evaluate_scores_all_points_and_reports(cli, directory, tmp_path):
    write_ply(tmp_path / "predictions/a.ply", POINTS, label=np.minimum(IDS, 1))
    arguments = "--model", tmp_path / "predictions", "--html", tmp_path / "report.html", "--json"
    mean = json.loads(cli("evaluate", directory, "--task", "parts", *arguments).out)["mean"]
    assert mean["overlap_f"] == pytest.approx(0.75)
    assert mean["mask_ap"] == pytest.approx(0.3, abs=0.01)
    assert "box_ap" not in mean
    assert (tmp_path / "report.html").read_text().count("<img") == 3


@pytest.mark.parametrize("model_name", ["statistical", "components"])
def test_review_project_runs_baseline_on_cloud(directory, model_name):
    reviews, report = review_project(Project(directory), load_model(model_name))
    assert not report.errors
    assert [review.evaluation.scores["iou"] for review in reviews.values()] == [1]


def test_compare_measures_every_point(cli, directory, tmp_path):
    write_ply(tmp_path / "b.ply", POINTS[::-1] + np.array([0.003, 0, 0.004]))
    (summary,) = json.loads(cli("compare", directory, tmp_path / "b.ply", "--json", "--out", tmp_path / "out").out)
    assert (summary["points"], summary["mean_mm"]) == (2003, pytest.approx(5, abs=0.01))
    table = np.loadtxt(tmp_path / "out/a.distances.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table[:, 1:4], 1000 * POINTS, rtol=0, atol=0.01)


def test_load_sample_gives_main_view_for_training(directory):
    scan, labels = list_approved_items([Project(directory)], "parts")[0].load_sample()
    assert labels.values["parts"].shape == scan.shape
    assert (labels.values["parts"][scan.valid] > 0).mean() > 0.95


def test_read_scan_rejects_cloud(directory):
    project = Project(directory)
    with pytest.raises(ScanmendError, match=r"Meshing needs a scan with a pixel grid, but a\.ply"):
        project.read_scan(project.items[0], "Meshing")
