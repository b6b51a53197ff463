"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, print_json, print_table, track_progress
from scanmend.app.core.notes import Split
from scanmend.app.io.csv_table import encode_csv
from scanmend.app.workflows.cluster import open_executor


def run_evaluate(
    directory: options.DirectoryArgument,
    task: options.TaskOption,
    model_names: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="M", help="A model, or a directory of predictions. Repeat to compare several."),
    ] = None,
    threshold: options.ThresholdOption = None,
    as_json: options.JsonOption = False,
    csv_path: Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Also write the table as CSV.")] = None,
    html_path: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Also write a report with the lowest-scoring items.")
    ] = None,
    by_views: Annotated[
        bool, typer.Option("--by-views", help="Also score voxels from 1, 2, 3, 5, 10 and 20 images.")
    ] = False,
    snapshot_name: options.SnapshotOption = None,
    split: Annotated[Split | None, typer.Option("--split", help="Score only the items of this split.")] = None,
    view_count: options.ViewsOption = None,
    resolution: options.ResolutionOption = None,
    turntable: options.TurntableOption = False,
    cad_path: options.CadOption = None,
    cad_unit: options.CadUnitOption = None,
    reference_path: options.EmptyOption = None,
    device: options.DeviceOption = None,
    scheduler_address: options.SchedulerOption = None,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Score a model's predictions against the approved labels."""
    from scanmend.app.models.registry import select_model
    from scanmend.app.workflows import tables
    from scanmend.app.workflows.compare_models import ModelComparison
    from scanmend.app.workflows.evaluate import evaluate, merge_reports
    from scanmend.app.workflows.outputs import write_file
    from scanmend.app.workflows.report import render_html_report

    project = options.open_project(
        [directory],
        store_directory,
        intrinsics,
        depth_scale,
        views=view_count,
        resolution=int(resolution) if resolution else None,
        turntable=turntable,
        cad=cad_path,
        cad_unit=cad_unit,
        empty=reference_path,
    )
    project = options.open_snapshot(project.require_items(task), snapshot_name)
    models = [
        select_model(project, task, name, is_for_cluster=bool(scheduler_address)).at(threshold)
        for name in model_names or [""]
    ]
    with open_executor(scheduler_address) as executor:
        evaluations = [
            evaluate(
                project,
                model,
                split=split,
                sweep=bool(html_path),
                by_views=by_views,
                progress_callback=track_progress,
                executor=executor,
            )
            for model in models
        ]
    is_comparison = len(evaluations) > 1
    comparison = ModelComparison(evaluations)
    table = comparison.build_table() if is_comparison else tables.build_evaluation_table(evaluations[0])
    if as_json:
        records = [evaluation.to_json() for evaluation in evaluations]
        print_json(records if is_comparison else records[0])
    else:
        print_table(table)
    if csv_path:
        write_file(project, csv_path, lambda: encode_csv(table))
    if html_path:
        write_file(project, html_path, lambda: render_html_report(comparison, project))
    finish_command(merge_reports(evaluations), quiet=as_json)
