"""The `predict` command."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, print_error, track_progress
from scanmend.app.io.items import Item
from scanmend.app.utils.batch_report import BatchReport
from scanmend.app.utils.parallel import JobResult
from scanmend.app.workflows.cluster import open_executor


def run_predict(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Scans, images, or directories of them.")],
    task: options.TaskOption,
    output_directory: options.OutputOption,
    model_name: options.ModelOption = None,
    threshold: options.ThresholdOption = None,
    preview: Annotated[bool, typer.Option("--preview", help="Also write a colour preview.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Process new files as they appear, until Ctrl+C.")] = False,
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
    """Run a model, and write its masks, poses or voxels."""
    from scanmend.app.models.registry import select_model
    from scanmend.app.tasks.registry import get_task
    from scanmend.app.workflows.outputs import ResultDirectory, list_source_files
    from scanmend.app.workflows.predict import predict_files, predict_new_files

    if watch and scheduler_address:
        raise typer.BadParameter("--scheduler cannot be combined with --watch")
    project = options.open_project(
        paths,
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
    if not watch:
        project.require_items(task)
    model = select_model(project, task, model_name, is_for_cluster=bool(scheduler_address)).at(threshold)
    output = ResultDirectory(output_directory.absolute(), list_source_files(project), task, preview)
    if watch:
        print_error(f"Watching {project.directory}. Press Ctrl+C to stop.")
        raise typer.Exit(_print_until_interrupted(predict_new_files(project, model, output)))
    items = project.list_task_items(task)
    report = BatchReport(f"Predicted {task} for", get_task(task).noun)
    with open_executor(scheduler_address) as executor:
        results = predict_files(project, model, output, items, executor)
        for _, notes in report.collect_results(track_progress(results, len(items))):
            report.notes += [note for note in notes if note not in report.notes]
    finish_command(report)


def _print_until_interrupted(results: Iterator[JobResult[Item, Any]]) -> int:
    """Print the item name or the error of each of `results` until Ctrl+C, and return the exit status."""
    exit_status = 0
    with suppress(KeyboardInterrupt):
        for result in results:
            if result.error:
                exit_status = 1
                print_error(result.error)
            else:
                print(result.job.name, flush=True)
    return exit_status
