"""The `audit` command."""

from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, print_json, print_table, track_progress


def run_audit(
    directory: options.DirectoryArgument,
    task: options.TaskOption,
    model_name: Annotated[
        str | None, typer.Option("--model", metavar="M", help="A model, or a directory of predictions.")
    ] = None,
    threshold: options.ThresholdOption = None,
    as_json: options.JsonOption = False,
    csv_path: Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Also write the table as CSV.")] = None,
    cad_path: options.CadOption = None,
    device: options.DeviceOption = None,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """List likely label errors: approved items on which a model confidently disagrees."""
    from scanmend.app.io.csv_table import encode_csv
    from scanmend.app.models.registry import select_model
    from scanmend.app.workflows.audit import build_audit_table, find_label_errors
    from scanmend.app.workflows.outputs import write_file

    project = options.open_project([directory], store_directory, intrinsics, depth_scale, cad=cad_path)
    model = select_model(project.require_items(task), task, model_name).at(threshold)
    suspects, report = find_label_errors(project, model, track_progress)
    table = build_audit_table(suspects)
    if as_json:
        print_json([suspect.to_json() for suspect in suspects])
    elif suspects:
        print_table(table)
    else:
        print(f"{model.name} confidently disagrees with no approved labels.")
    if csv_path:
        write_file(project, csv_path, lambda: encode_csv(table))
    finish_command(report, quiet=as_json)
