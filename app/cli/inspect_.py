"""The `inspect` command."""

from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, print_json, print_table, track_progress
from scanmend.app.core.layer_types import POSES
from scanmend.app.project.settings import DEFAULT_TOLERANCE_MM
from scanmend.app.utils.batch_report import BatchReport


def run_inspect(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Scans, or directories of them.")],
    tolerance_mm: Annotated[
        float | None,
        typer.Option(
            "--tolerance",
            metavar="MM",
            callback=options.validate_positive,
            help=f"The largest deviation that passes. Default: the project's, or {DEFAULT_TOLERANCE_MM:g}.",
        ),
    ] = None,
    html_path: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Also write a report with images.")
    ] = None,
    title: Annotated[str, typer.Option("--title", metavar="TEXT", help="The report's title.")] = "Inspection report",
    as_json: options.JsonOption = False,
    cad_path: options.CadOption = None,
    cad_unit: options.CadUnitOption = None,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Pass or fail each part against its CAD mesh, and list the stored measurements."""
    from scanmend.app.tasks.poses.deviation_table import PART_COLUMNS, format_part_row
    from scanmend.app.workflows.inspect_scans import inspect_items
    from scanmend.app.workflows.inspection_report import InspectionReport
    from scanmend.app.workflows.outputs import write_file

    project = options.open_project(paths, store_directory, intrinsics, depth_scale, cad=cad_path, cad_unit=cad_unit)
    project.require_items(POSES.name)
    tolerance_mm = tolerance_mm or project.settings.tolerance_mm or DEFAULT_TOLERANCE_MM
    report, html_report = BatchReport("Inspected"), InspectionReport(title, tolerance_mm)
    records, part_rows, measurement_rows = [], [], []
    for inspection in inspect_items(project, project.items, report, track_progress):
        records.append(inspection.to_json(tolerance_mm))
        part_rows += [[inspection.name, *format_part_row(part, tolerance_mm)] for part in inspection.parts]
        measurement_rows += [
            [inspection.name, name, result.summary] for name, result in inspection.measurements.items()
        ]
        if inspection.pose_status and not inspection.parts:
            report.notes.append(f"No part was found in {inspection.name}.")
        if html_path:
            html_report.add_scan(inspection)
    if as_json:
        print_json(records)
    if part_rows and not as_json:
        print_table([["Scan", *PART_COLUMNS], *part_rows])
        report.notes.append(f"The tolerance is {tolerance_mm:g} mm.")
    if measurement_rows and not as_json:
        print_table([["Scan", "Measurement", "Value"], *measurement_rows])
    if html_path and records:
        write_file(project, html_path, lambda: html_report.to_html(len(report.errors)))
    finish_command(report, quiet=as_json)
