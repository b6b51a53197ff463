"""Arguments and options that several commands share.

Every option spells out its flag, so that renaming a Python parameter cannot change the command line.
"""

import math
import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from scanmend.app.cli.terminal import print_error
from scanmend.app.core.camera import Camera
from scanmend.app.core.layer_types import list_layer_types
from scanmend.app.core.mesh_cleanup import MAX_SMOOTH_ITERATIONS, MIN_TRIANGLE_LIMIT
from scanmend.app.project.project import Project

GridResolution = StrEnum("GridResolution", ["32", "64", "128"])


def create_task_option(flag: str, help_text: str) -> Any:
    """Return the option `flag`, whose value is the name of a task that is registered when the command runs."""
    # The help lists the tasks' layers, so that a command without a task does not import the task modules.
    layer_names = (layer_type.name for layer_type in list_layer_types() if not layer_type.parent_name)
    return typer.Option(flag, parser=_parse_task_name, metavar="|".join(layer_names), help=help_text)


def _parse_task_name(name: str) -> str:
    from scanmend.app.tasks.registry import list_task_names

    if name not in list_task_names():
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(map(repr, list_task_names()))}.")
    return name


def validate_positive(value: float | None) -> float | None:
    """Return `value`, or raise a usage error if it is given and is not a finite number above 0."""
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"{value:g} is not a finite number above 0")
    return value


def _set_device(device_name: str | None) -> str | None:
    """Store `device_name` in the environment, which worker processes inherit."""
    if device_name:
        os.environ["SCANMEND_DEVICE"] = device_name
    return device_name


DirectoryArgument = Annotated[
    Path, typer.Argument(metavar="DIRECTORY", help="A directory of scans or images, or one scan.")
]
OutputOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="The output directory.")]
TaskOption = Annotated[str, create_task_option("--task", "The task, which is also the name of its layer.")]
LayerOption = Annotated[str | None, create_task_option("--task", "Process only this task's layer.")]
ModelOption = Annotated[
    str | None,
    typer.Option("--model", metavar="M", help="A model's name or directory. Default: the project's current model."),
]
IntrinsicsOption = Annotated[
    str | None,
    typer.Option(
        "--intrinsics",
        metavar="FX,FY,CX,CY|FILE",
        help="Camera intrinsics in pixels, with any K1,K2,P1,P2,K3 appended. Default: the calibration file.",
    ),
]
DepthScaleOption = Annotated[
    float | None,
    typer.Option("--depth-scale", metavar="METRES", callback=validate_positive, help="Metres per unit of depth."),
]
StoreOption = Annotated[
    Path | None, typer.Option("--project", metavar="DIR", help="Store labels here. Default: DIRECTORY/.scanmend.")
]
SnapshotOption = Annotated[
    str | None, typer.Option("--snapshot", metavar="NAME", help="Use this snapshot's labels and split.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
ApproveOption = Annotated[
    bool, typer.Option("--approve", help="Mark the labels as approved, for training and evaluation.")
]
ReplaceOption = Annotated[bool, typer.Option("--replace", help="Overwrite drawn and approved labels too.")]
ThresholdOption = Annotated[
    float | None, typer.Option("--threshold", min=0, max=1, help="The decision threshold. Default: the model card's.")
]
ViewsOption = Annotated[
    int | None, typer.Option("--views", min=1, metavar="N", help="Use only the first N images of an image set.")
]
ResolutionOption = Annotated[
    GridResolution | None, typer.Option("--resolution", help="Voxels along each axis of the grid. Default: 32.")
]
SmoothIterationsOption = Annotated[
    int,
    typer.Option(
        "--smooth-iterations", min=0, max=MAX_SMOOTH_ITERATIONS, help="Smooth the mesh: 50 a little, 500 a lot."
    ),
]
MaxTrianglesOption = Annotated[
    int | None,
    typer.Option("--max-triangles", min=MIN_TRIANGLE_LIMIT, help="Decimate the mesh to this many triangles."),
]
KeepFragmentsOption = Annotated[
    bool, typer.Option("--keep-fragments", help="Keep the tiny disconnected fragments of an image set's mesh.")
]
TurntableOption = Annotated[
    bool, typer.Option("--turntable", help="Assume that images without cameras are evenly spaced over 360 degrees.")
]
SchedulerOption = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
CadOption = Annotated[
    Path | None, typer.Option("--cad", metavar="FILE|DIR", help="CAD meshes of the parts. Default: the project's.")
]
CadUnitOption = Annotated[
    str | None,
    typer.Option(
        "--cad-unit",
        metavar="[NAME=]UNIT,...",
        help="mm, cm, m or in: the unit of all STL, OBJ and PLY meshes, or of the mesh NAME.",
    ),
]
EmptyOption = Annotated[
    Path | None,
    typer.Option("--empty", metavar="FILE|DIR", help="A scan of the empty workcell, or several of the filled one."),
]
DeviceOption = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="NAME",
        callback=_set_device,
        help="cpu, cuda, cuda:1 or mps. Default: the CPU for predictions on scans, otherwise a GPU if there is one.",
    ),
]
RefineOption = Annotated[
    bool, typer.Option("--refine", help="Refine the camera poses by ICP, or estimate them for an ordered sequence.")
]


def parse_intrinsics(intrinsics: str | None) -> Camera | Path | None:
    """Parse the value of `--intrinsics` as a calibration file's path, or as comma-separated camera parameters."""
    if intrinsics is None:
        return None
    if Path(intrinsics).is_file():
        return Path(intrinsics).absolute()
    try:
        return Camera.from_parameters([float(value) for value in intrinsics.split(",")])
    except ValueError:
        raise typer.BadParameter(
            f"{intrinsics!r} is neither a calibration file nor FX,FY,CX,CY in pixels with optional K1,K2,P1,P2,K3",
            param_hint="--intrinsics",
        ) from None


def open_snapshot(project: Project, snapshot_name: str | None) -> Project:
    """Return `project` at the value of `--snapshot`, and name the snapshot's items that no longer exist."""
    view = project.at_snapshot(snapshot_name)
    for message in view.describe_missing_items():
        print_error(message)
    return view


def open_project(
    paths: list[Path],
    store_directory: Path | None,
    intrinsics: str | None,
    depth_scale: float | None,
    **project_options: Any,
) -> Project:
    """Open `paths` as a project, with the values of `--project`, `--intrinsics` and `--depth-scale`."""
    return Project(
        *paths,
        store=store_directory,
        intrinsics=parse_intrinsics(intrinsics),
        depth_scale=depth_scale,
        **project_options,
    )
