from types import SimpleNamespace

import numpy as np
from prediction_files import create_labelled_project, write_predictions
from scenes import LEFT, create_block_ids, create_mask, write_png

from scanmend import evaluate, load_model
from scanmend.app.io.items import Item
from scanmend.app.tasks.poses.metrics import MatchCounts
from scanmend.app.workflows.compare_models import ModelComparison, RowKey
from scanmend.app.workflows.evaluate import Evaluation, ItemEvaluation
from scanmend.app.workflows.report import render_html_report


def test_compare_models_reports_class_scores_with_intervals(tmp_path, labelled_directory, cli):
    for name in "abc":
        write_png(tmp_path / f"good/{name}.parts.png", create_block_ids())
        write_png(
            tmp_path / f"<b>half/{name}.parts.png",
            create_block_ids() if name == "a" else create_mask(LEFT, value=1, dtype=np.uint16),
        )
    files = "--csv", tmp_path / "table.csv", "--html", tmp_path / "report.html"
    cli(
        "evaluate",
        labelled_directory,
        "--task",
        "parts",
        "--model",
        tmp_path / "good",
        "--model",
        tmp_path / "<b>half",
        *files,
    )
    table = (tmp_path / "table.csv").read_text()
    assert '"overlap_f, class =bolt",3,1.000 (1.000 to 1.000),0.333 (0.000 to 1.000)' in table
    report = (tmp_path / "report.html").read_text()
    assert "<td>approved<td>3" in report and "<td>nut<td>3" in report and "<svg" in report
    assert "\nmask_ap,3,1.000," in table and "<td>Mask AP<td>3<td>1.000" in report and "overlap_f" not in report
    assert "<b>half" not in report and report.count("data:image/png") == 18


def test_comparison_includes_item_that_one_model_omits(tmp_path, scan_directory):
    project = create_labelled_project(scan_directory)
    directories = [write_predictions(tmp_path / names, "artefacts", names) for names in ("ab", "a")]
    comparison = ModelComparison([evaluate(project, load_model(path, "artefacts", project)) for path in directories])
    assert [summary.mean for summary in comparison.rows[RowKey("iou")]] == [1, 0.5]
    assert "b.png" in render_html_report(comparison, project).decode()


def test_comparison_weights_pose_scores_by_instance_count(tmp_path):
    def create_entry(name, counts):
        item, by_class = Item(name, name, tmp_path), {"pin": counts.scores["adds_recall"]}
        return ItemEvaluation(item, counts.scores, None, metric_state={"pin": counts}, by_class=by_class)

    entries = [
        create_entry("a", MatchCounts(9, 9, estimate_count=9)),
        create_entry("b", MatchCounts(1, estimate_count=3)),
    ]
    model = SimpleNamespace(card=SimpleNamespace(task="poses"))

    rows = ModelComparison([Evaluation(model, entries, {}, None)]).rows

    keys = RowKey("adds_recall"), RowKey("adds_recall", "class pin"), RowKey("adds_precision")
    assert [rows[key][0].mean for key in keys] == [0.9, 0.9, 0.75]
