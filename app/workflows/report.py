"""Render a self-contained HTML report: the labelling progress, the models' scores and their worst items."""

import base64
from collections import Counter
from collections.abc import Sequence
from html import escape

import cv2
import numpy as np

from scanmend.app.core.labels import get_ground_truth
from scanmend.app.io.images import encode_png
from scanmend.app.project.project import Project
from scanmend.app.tasks.registry import get_task
from scanmend.app.tasks.scan_renderer import get_renderer
from scanmend.app.utils.parallel import try_read
from scanmend.app.visualization.overlays import ERROR_COLOURS, get_instance_colour
from scanmend.app.workflows.compare_models import ModelComparison
from scanmend.app.workflows.evaluate import Evaluation, ItemEvaluation, predict_or_miss
from scanmend.app.workflows.tables import build_evaluation_table

_WORST_ITEM_COUNT = 6
_IMAGE_WIDTH_PX = 640
_STYLE = """body{font:15px system-ui,sans-serif;margin:2em auto;max-width:1300px;padding:0 1em;color:#1d2129}
table{border-collapse:collapse}td,th{padding:.25em .8em;text-align:right;border-bottom:1px solid #dde}
td:first-child,th:first-child{text-align:left}figure{display:inline-block;width:32.5%;margin:0 .4% 0 0}img{width:100%}
span{padding:.1em .6em;margin-right:.4em;border-radius:3px}"""


def render_html_report(comparison: ModelComparison, project: Project) -> bytes:
    """Return the UTF-8 report of `comparison` on `project`. It references no other file and contains no script."""
    evaluations = comparison.evaluations
    title = escape(f"{', '.join(evaluation.model.name for evaluation in evaluations)} on {project.describe_version()}")
    scope = f" of the {evaluations[0].split} split" if evaluations[0].split else ""
    lines = [
        f"<!doctype html><html lang=en><meta charset=utf-8><title>{title}</title><style>{_STYLE}</style>",
        f"<h1>{title}</h1>",
        *_render_labelling_progress(project, evaluations[0].model.card.task),
        f"<h2>Scores</h2><p>Means over the approved items{scope}, with 95% intervals.</p>",
        _render_table(comparison.build_table(use_titles=True)),
        *_render_curves(comparison),
    ]
    for evaluation in evaluations:
        lines += _render_evaluation(evaluation, project)
    return "\n".join([*lines, "</html>\n"]).encode(errors="replace")


def _render_table(rows: Sequence[Sequence[object]]) -> str:
    """Return an HTML table. The first of `rows` is the header."""
    rendered_rows = (
        "".join(f"<{'td' if index else 'th'}>{escape(str(value))}" for value in row) for index, row in enumerate(rows)
    )
    return "<table><tr>" + "\n<tr>".join(rendered_rows) + "</table>"


def _render_labelling_progress(project: Project, task_name: str) -> list[str]:
    status_counts, class_counts = Counter[str](), Counter[str]()
    for item in project.list_task_items(task_name):
        metadata = (try_read(project.read_metadata, item) or {}).get(task_name)
        is_outdated = task_name in (try_read(project.list_outdated_layers, item) or ())
        status_counts["outdated" if is_outdated else metadata.status if metadata else "no labels"] += 1
        if metadata and metadata.status == "approved":
            class_counts.update(metadata.classes.values())
    lines = [f"<h2>Labelling of {task_name}</h2>", _render_table([("status", "items"), *status_counts.most_common()])]
    if class_counts:
        lines += ["<p>", _render_table([("class", "approved parts"), *class_counts.most_common()])]
    return lines


def _render_curves(comparison: ModelComparison) -> list[str]:
    """Return an SVG plot of precision against recall, with a point for each threshold."""
    if not any(map(len, curves := comparison.compute_curves())):
        return []
    lines = ['<h2>Precision against recall</h2><svg viewBox="-45 -10 640 350" width=640 font-size=12>']
    lines.append('<rect width=300 height=300 fill=none stroke="#999"/><text x=135 y=335>recall</text>')
    lines.append('<text transform="translate(-32 175) rotate(-90)">precision</text>')
    for tick in (0, 0.5, 1):
        lines.append(f"<text x={300 * tick - 6} y=316>{tick}</text><text x=-22 y={304 - 300 * tick}>{tick}</text>")
    for index, (evaluation, curve) in enumerate(zip(comparison.evaluations, curves, strict=True), 1):
        colour = f"rgb{get_instance_colour(index)}"
        points = [
            (threshold, round(300 * recall, 1), round(300 - 300 * precision, 1))
            for threshold, recall, precision in curve.tolist()
        ]
        lines.append(f'<polyline fill=none stroke="{colour}" points="{" ".join(f"{x},{y}" for _, x, y in points)}"/>')
        lines += [
            f'<circle cx={x} cy={y} r=3 fill="{colour}"><title>threshold {threshold}</title></circle>'
            for threshold, x, y in points
        ]
        lines.append(f'<circle cx=320 cy={20 * index - 4} r=5 fill="{colour}"/>')
        lines.append(f"<text x=330 y={20 * index}>{escape(evaluation.model.name)}</text>")
    return [*lines, "</svg>"]


def _render_evaluation(evaluation: Evaluation, project: Project) -> list[str]:
    """Return one model's section: its worst items, its errors and the scores of all items."""
    lines = [f"<h2>Worst cases of {escape(evaluation.model.name)}</h2><p>"]
    lines += [f'<span style="background:rgb{colour}">{kind}</span>' for kind, colour in ERROR_COLOURS.items()]
    ranked_entries = sorted(evaluation.included_items, key=lambda entry: entry.scores.get(evaluation.metric, 1))
    for entry in ranked_entries[:_WORST_ITEM_COUNT]:
        name, score = next(iter(entry.scores.items()))
        title = get_task(evaluation.model.card.task).metrics.get_title(name)
        lines.append(f"<h3>{escape(f'{entry.item.name}: {title}')} {score:.3f}</h3>")
        lines.append(_render_figures(entry, evaluation, project))
    lines += [f"<p>{escape(error)}</p>" for error in evaluation.report.errors]
    table = _render_table(build_evaluation_table(evaluation, use_titles=True))
    return [*lines, f"<details><summary>All {evaluation.report.noun}s</summary>{table}</details>"]


def _render_figures(entry: ItemEvaluation, evaluation: Evaluation, project: Project) -> str:
    task, loaded = get_task(evaluation.model.card.task), project.load_item(entry.item)
    sample, labels = loaded.sample, loaded.labels
    prediction, _ = predict_or_miss(project, evaluation.model, entry.item, sample, labels)
    truth = get_ground_truth(labels, task.name)
    images = get_renderer(task).render_comparison(sample, truth, labels.metadata[task.name], prediction)
    return "".join(
        f'<figure><img alt="{caption}" src="{_encode_data_uri(image)}"><figcaption>{caption}</figcaption></figure>'
        for caption, image in zip(("Ground truth", "Prediction", "Errors"), images, strict=True)
    )


def _encode_data_uri(image: np.ndarray) -> str:
    size = _IMAGE_WIDTH_PX, max(_IMAGE_WIDTH_PX * image.shape[0] // image.shape[1], 1)
    content = encode_png(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"
