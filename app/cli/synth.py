"""The `synth` command and its subcommands."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import finish_command, track_progress
from scanmend.app.simulation.sensors import SENSORS
from scanmend.app.workflows.cluster import open_executor

synth_commands = typer.Typer(
    help="Simulate scans or images, with approved labels.", no_args_is_help=True, rich_markup_mode=None
)

SceneLayout = StrEnum("SceneLayout", ["mixed", "bin", "table"])
CountOption = Annotated[int, typer.Option("--count", min=1, help="The number of scans.")]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="The random seed. Equal seeds give equal output.")]
MeshesOption = Annotated[
    Path | None, typer.Option("--meshes", metavar="DIR", help="STL, OBJ or PLY parts. Default: built-in shapes.")
]
SensorOption = Annotated[str, typer.Option("--sensor", metavar="NAME", help=f"{', '.join(SENSORS)}, or mixed.")]
ArtefactsOption = Annotated[
    str, typer.Option("--artefacts", metavar="MIN-MAX", help="The percentage of points that are artefacts.")
]
KindsOption = Annotated[str, typer.Option("--kinds", metavar="LIST", help="Comma-separated artefact types.")]
_DEFAULT_ARTEFACT_PERCENTAGES = "0.1-10"
_DEFAULT_ARTEFACT_KINDS = "flying,jump,ghost,speckle"


@synth_commands.command("bins")
def run_synth_bins(
    output_directory: options.OutputOption,
    scan_count: CountOption = 20,
    seed: SeedOption = 0,
    mesh_directory: MeshesOption = None,
    sensor_name: SensorOption = "industrial",
    layout: Annotated[SceneLayout, typer.Option("--layout", help="The scene layout.")] = SceneLayout.mixed,
    part_counts: Annotated[
        str, typer.Option("--parts", metavar="MIN-MAX", help="The number of parts in a scene.")
    ] = "1-60",
    single_part_fraction: Annotated[
        float, typer.Option("--copies", min=0, max=1, help="The fraction of bins that contain copies of one part.")
    ] = 0.5,
    generic: Annotated[
        bool, typer.Option("--generic", help='Randomise the part sizes, and name every class "part".')
    ] = False,
    artefact_percentages: ArtefactsOption = _DEFAULT_ARTEFACT_PERCENTAGES,
    artefact_kinds: KindsOption = _DEFAULT_ARTEFACT_KINDS,
    scheduler_address: options.SchedulerOption = None,
) -> None:
    """Simulate scans of piles of parts in bins and on tables."""
    min_part_count, max_part_count = _parse_range(part_counts, "--parts")
    _simulate_scans(
        output_directory,
        mesh_directory,
        artefact_percentages,
        artefact_kinds,
        scheduler_address,
        layout=layout.value,
        count=scan_count,
        seed=seed,
        sensor=sensor_name,
        parts=(int(min_part_count), int(max_part_count)),
        copies=single_part_fraction,
        generic=generic,
    )


@synth_commands.command("turntable")
def run_synth_turntable(
    output_directory: options.OutputOption,
    scan_count: CountOption = 19,
    seed: SeedOption = 0,
    mesh_directory: MeshesOption = None,
    sensor_name: SensorOption = "industrial",
    artefact_percentages: ArtefactsOption = _DEFAULT_ARTEFACT_PERCENTAGES,
    artefact_kinds: KindsOption = _DEFAULT_ARTEFACT_KINDS,
    scheduler_address: options.SchedulerOption = None,
) -> None:
    """Simulate scans of one part from many viewpoints, with camera poses."""
    _simulate_scans(
        output_directory,
        mesh_directory,
        artefact_percentages,
        artefact_kinds,
        scheduler_address,
        layout="turntable",
        count=scan_count,
        seed=seed,
        sensor=sensor_name,
    )


@synth_commands.command("shapes")
def run_synth_shapes(
    output_directory: options.OutputOption,
    object_count: Annotated[
        int | None, typer.Option("--count", min=1, help="The number of objects. Default: each mesh once, or 20.")
    ] = None,
    seed: SeedOption = 0,
    mesh_directory: Annotated[
        Path | None,
        typer.Option("--meshes", metavar="DIR", help="STL, OBJ or PLY objects, Y up. Default: built-in objects."),
    ] = None,
    scheduler_address: options.SchedulerOption = None,
) -> None:
    """Render 24 images and the voxels of each object, in the 3D-R2N2 layout."""
    from scanmend.app.simulation.objects.image_sets import simulate_shapes

    mesh_directory = mesh_directory and mesh_directory.absolute()
    with open_executor(scheduler_address) as executor:
        finish_command(
            simulate_shapes(output_directory.absolute(), object_count, seed, mesh_directory, track_progress, executor)
        )


def _parse_range(text: str, flag: str) -> tuple[float, float]:
    """Parse `text`, the value of the option `flag`, as "MIN-MAX" or as one number for both."""
    minimum, _, maximum = text.partition("-")
    try:
        return float(minimum), float(maximum or minimum)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is neither a number nor a range such as 20-60", param_hint=flag) from None


def _simulate_scans(
    output_directory: Path,
    mesh_directory: Path | None,
    artefact_percentages: str,
    artefact_kinds: str,
    scheduler_address: str | None,
    **config_fields: Any,
) -> None:
    from scanmend.app.io.meshes.mesh_files import list_mesh_files
    from scanmend.app.simulation.config import SimulationConfig
    from scanmend.app.simulation.output import simulate_project

    min_percentage, max_percentage = _parse_range(artefact_percentages, "--artefacts")
    config = SimulationConfig(
        meshes=tuple(list_mesh_files(mesh_directory.absolute()).paths.values()) if mesh_directory else (),
        artefacts=(min_percentage / 100, max_percentage / 100),
        kinds=tuple(artefact_kinds.split(",")),
        **config_fields,
    )
    with open_executor(scheduler_address) as executor:
        finish_command(simulate_project(config, output_directory.absolute(), track_progress, executor))
