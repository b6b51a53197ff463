"""The `cell` command."""

from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.hints import Hint
from scanmend.app.core.layer_types import PARTS
from scanmend.app.project.mesh_assignments import apply_mesh_assignments, describe_mesh_settings
from scanmend.app.project.mesh_units import apply_mesh_units
from scanmend.app.project.project import Project
from scanmend.app.project.robot_frame import describe_camera_position, read_camera_to_robot


def run_cell(
    directory: options.DirectoryArgument,
    cad_path: options.CadOption = None,
    cad_unit: options.CadUnitOption = None,
    mesh_assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--mesh", metavar="MESH.KEY=VALUE", help="Set a mesh's name, enabled, unit, threshold, symmetry or role."
        ),
    ] = None,
    reference_path: options.EmptyOption = None,
    robot_path: Annotated[
        Path | None, typer.Option("--robot", metavar="FILE", help="A 4 x 4 camera-to-robot matrix, row by row.")
    ] = None,
    robot_unit: Annotated[
        str | None, typer.Option("--robot-unit", metavar="mm|m", help="The unit of that matrix's translation.")
    ] = None,
    find_area: Annotated[bool, typer.Option("--find-area", help="Detect a work area in each bin's rim.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="First clear the work areas and the empty workcell.")] = False,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Set or show a directory's workcell: the CAD meshes, the empty workcell and the work areas."""
    from scanmend.app.io.meshes.triangles import find_meshes
    from scanmend.app.models.work_area import find_work_areas
    from scanmend.app.tasks.poses.mesh_library import open_mesh_library

    if bool(robot_path) != bool(robot_unit):
        raise typer.BadParameter("--robot and --robot-unit (mm or m) must be given together")
    camera_to_robot = read_camera_to_robot(robot_path, robot_unit) if robot_path and robot_unit else None
    with options.open_project([directory], store_directory, intrinsics, depth_scale).require_items(
        PARTS.name
    ) as project:
        # One scan of each workcell, by the directory that defines it.
        first_items = {item.path.parent: item for item in reversed(project.items)}
        items_by_workcell = {project.find_workcell_directory(item.path): item for item in first_items.values()}
        # All inputs are read before anything is stored, so that an error changes nothing.
        if cad_path:
            find_meshes(cad_path)
        workcell = project.get_workcell()
        if cad_unit and not (cad_path or workcell.cad_path):
            raise ScanmendError(f"{directory} has no CAD meshes for --cad-unit.", hint=Hint.SET_CAD_MESHES)
        mesh_settings = apply_mesh_units(cad_path or workcell.cad_path, workcell.mesh_settings, cad_unit)
        if mesh_assignments:
            mesh_names = open_mesh_library(cad_path or workcell.cad_path).keys()
            mesh_settings = apply_mesh_assignments(mesh_names, mesh_settings, mesh_assignments)
        if find_area and project.directory not in items_by_workcell:
            raise ScanmendError(
                f"Every scan in {directory} belongs to a subdirectory's workcell. Give that subdirectory instead."
            )
        work_areas = (
            find_work_areas(project.read_scan(items_by_workcell[project.directory], "Finding the bin"))
            if find_area
            else ()
        )
        reference_depth = project.read_reference(reference_path) if reference_path else None
        if cad_path or cad_unit or mesh_assignments or camera_to_robot or reference_path or find_area or clear:
            project.require_writable()
            if cad_path:
                project.set_cad(cad_path)
            if camera_to_robot:
                project.set_camera_to_robot(camera_to_robot)
            if cad_unit or mesh_assignments:
                project.set_mesh_settings(mesh_settings)
            if find_area or clear:
                project.set_work_areas(work_areas)
            if reference_path or clear:
                project.set_reference(reference_depth)
            project.save_settings()
        _print_workcell(project, None)
        for subdirectory in sorted(items_by_workcell.keys() - {project.directory}):
            print(f"\n{subdirectory.relative_to(project.directory).as_posix()}/ has its own workcell.")
            _print_workcell(project, items_by_workcell[subdirectory].path)


def _print_workcell(project: Project, scan_path: Path | None) -> None:
    workcell, reference_depth = project.get_workcell(scan_path), project.load_reference(scan_path)
    area_sizes = [" x ".join(f"{1000 * length:.0f}" for length in area.size) + " mm" for area in workcell.work_areas]
    coverage = "none" if reference_depth is None else f"valid depth at {(reference_depth > 0).mean():.0%} of the pixels"
    print(f"CAD meshes: {workcell.cad_path or 'none'}")
    for mesh_name, settings in workcell.mesh_settings.items():
        if description := describe_mesh_settings(settings):
            print(f"  {mesh_name}: {description}")
    for area_size in area_sizes or ["none"]:
        print(f"Work area: {area_size}")
    print(f"Empty workcell: {coverage}")
    if workcell.camera_to_robot:
        print(describe_camera_position(workcell.camera_to_robot))
