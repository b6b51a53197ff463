"""The `train` command."""

import json
import shlex
import tempfile
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import print_error, track_progress
from scanmend.app.cli.training_process import configure_child_process, print_errors_as_json, stop_on_interrupt
from scanmend.app.io.items import Item
from scanmend.app.project.project import Project


def run_train(
    directories: Annotated[
        list[Path] | None, typer.Argument(metavar="DIRECTORY...", help="Projects with approved labels.")
    ] = None,
    *,
    model_directory: Annotated[Path, typer.Option("--out", metavar="MODEL", help="The model directory to write.")],
    task: Annotated[str | None, options.create_task_option("--task", "The task to train for.")] = None,
    parent_name: Annotated[
        str | None,
        typer.Option("--from", metavar="M|scratch", help="The model to fine-tune. Default: the current model."),
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(
            "--minutes", callback=options.validate_positive, help="Training time. Default: 3; unlimited for a recipe."
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option("--seed", min=0, max=2**63 - 1, help="The random seed. Default: 0, or the recipe's.")
    ] = None,
    parameters_path: Annotated[
        Path | None, typer.Option("--params", metavar="FILE", help="Further training parameters, as JSON.")
    ] = None,
    promote: Annotated[
        bool, typer.Option("--use", help="Make the result the first project's current model, if clearly better.")
    ] = False,
    validation_paths: Annotated[
        list[Path] | None,
        typer.Option(
            "--validate-on", metavar="FILE", help="Hold out this scan, and not whole scenes. May be repeated."
        ),
    ] = None,
    simulated_scan_count: Annotated[
        int | None,
        typer.Option(
            "--simulate", min=3, metavar="N", help="Add N simulated scans of the first project's workcell and CAD."
        ),
    ] = None,
    recipe_name: Annotated[
        str | None,
        typer.Option(
            "--recipe", metavar="NAME|FILE", help="Train on simulated data by this recipe, with no DIRECTORY."
        ),
    ] = None,
    mesh_paths: Annotated[
        list[Path] | None, typer.Option("--meshes", metavar="PATH", help="The recipe's meshes. May be repeated.")
    ] = None,
    step_count: Annotated[
        int | None, typer.Option("--steps", min=1, help="The number of training steps. Default: the recipe's.")
    ] = None,
    worker_count: Annotated[
        int | None,
        typer.Option("--workers", min=0, help="The number of data loader processes. Default: by the core count."),
    ] = None,
    is_child_process: Annotated[
        bool, typer.Option("--child", hidden=True, help="Print JSON lines, and exit at the end of standard input.")
    ] = False,
    snapshot_name: options.SnapshotOption = None,
    device: options.DeviceOption = None,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Train on approved labels, or by a recipe. Ctrl+C saves the model; the same command resumes a killed run."""
    if recipe_name:
        if snapshot_name:
            raise typer.BadParameter("--recipe cannot be combined with --snapshot")
        if directories or task or parent_name or parameters_path or promote or simulated_scan_count or validation_paths:
            raise typer.BadParameter(
                "--recipe cannot be combined with DIRECTORY, --task, --from, --params, --simulate, --validate-on "
                "or --use"
            )
        overrides = _drop_none_values(seed=seed, steps=step_count)
        _train_by_recipe(recipe_name, mesh_paths or [], model_directory, minutes, worker_count, overrides)
        return
    if not directories or not task:
        raise typer.BadParameter("give DIRECTORY and --task, or --recipe")
    if mesh_paths or step_count:
        raise typer.BadParameter("--meshes and --steps require --recipe")

    from scanmend.app.models.registry import load_part_model, select_model
    from scanmend.app.tasks.training_parameters import TrainingParameters
    from scanmend.app.workflows.training.run import train_model

    with print_errors_as_json() if is_child_process else nullcontext():
        projects = [
            options.open_project(
                [directory], None if index else store_directory, intrinsics, depth_scale
            ).require_items(task)
            for index, directory in enumerate(directories)
        ]
        promoting_project = projects[0] if promote else None
        projects = [options.open_snapshot(project, snapshot_name) for project in projects]
        parameters = TrainingParameters.from_file(parameters_path) if parameters_path else TrainingParameters()
        parameters = parameters.model_copy(update=_drop_none_values(minutes=minutes, seed=seed))
        from_scratch = parent_name == "scratch" or (parent_name is None and parameters.network_settings)
        parent = None if from_scratch else select_model(projects[0], task, parent_name)
        if parent and parent.refines_part_model:  # only the part model beneath it has weights
            parent = load_part_model(projects[0])
        # The model card records this command and may be shared, so it has base names and no local paths.
        command = ["scanmend", "train", *(project.directory.name for project in projects)]
        command += ["--task", task, "--out", model_directory.name, "--from", parent.name if parent else "scratch"]
        command += ["--minutes", f"{minutes:g}"] if minutes else []
        command += ["--seed", str(parameters.seed)]
        command += ["--snapshot", snapshot_name] if snapshot_name else []
        command += ["--params", parameters_path.name] if parameters_path else []
        command += ["--simulate", str(simulated_scan_count)] if simulated_scan_count else []
        command += [f"--validate-on={path.name}" for path in validation_paths or ()]
        validation_items = _find_items(projects, validation_paths) if validation_paths else None
        with stop_on_interrupt() as stop_event, tempfile.TemporaryDirectory() as temporary_directory:
            if is_child_process:
                configure_child_process(stop_event)
            if simulated_scan_count:
                from scanmend.app.workflows.simulate_workcell import simulate_workcell

                simulated_directory = Path(temporary_directory) / "simulated-cell"
                projects.append(
                    simulate_workcell(
                        projects[0], simulated_directory, simulated_scan_count, parameters.seed, track_progress
                    )
                )
            for progress in train_model(
                projects,
                task,
                model_directory,
                parent,
                parameters,
                shlex.join(command),
                stop_event.is_set,
                worker_count,
                validation_items=validation_items,
            ):
                if is_child_process:
                    print(json.dumps(asdict(progress)), flush=True)
                elif progress.loss is not None and progress.checkpoint:
                    score = "" if progress.score is None else f", held-out score {progress.score:.4f}"
                    print_error(f"{progress.seconds:.0f} s, step {progress.steps}: loss {progress.loss:.3f}{score}")
        _finish_training(model_directory, promoting_project)


def _find_items(projects: list[Project], paths: list[Path]) -> list[Item]:
    """Return the scan of `projects` at each of `paths`."""
    items = {item.path.resolve(): item for project in projects for item in project.items}
    for path in paths:
        if path.resolve() not in items:
            raise typer.BadParameter(f"{path} is not a scan in the given directories", param_hint="--validate-on")
    return [items[path.resolve()] for path in paths]


def _drop_none_values(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}


def _finish_training(model_directory: Path, project: Project | None) -> None:
    """Print the validation result, and make the model current in `project` if it passes the promotion rule."""
    from scanmend.app.models import promotion, registry
    from scanmend.app.models.model_card import read_card
    from scanmend.app.workflows.training.destination import copy_model
    from scanmend.inference.training import distributed

    if distributed.get_rank():
        return
    card = read_card(model_directory)
    print(f"Wrote {model_directory}. {promotion.describe_validation(card)}")
    if project is None:
        return
    if rejection_reason := promotion.get_rejection_reason(card):
        print(
            f"The current model is unchanged. {rejection_reason} "
            f"To use the new model anyway, give --model {model_directory}."
        )
        return
    with project.lock_settings():
        destination = registry.get_next_model_directory(project, card.task)
        copy_model(model_directory, destination)
        registry.set_current_model(project, card.task, destination.name)
    print(f"The project's current model is now {destination.name}.")


def _train_by_recipe(
    recipe_name: str,
    mesh_paths: list[Path],
    model_directory: Path,
    minutes: float | None,
    worker_count: int | None,
    overrides: dict[str, object],
) -> None:
    """Train by the recipe `recipe_name`. The keys of `overrides` name both a recipe field and its option."""
    from scanmend.app.workflows.training.recipe_run import train_recipe
    from scanmend.app.workflows.training.recipes import find_recipe, read_recipe

    recipe_path = find_recipe(recipe_name)
    recipe = read_recipe(recipe_path).model_copy(update=overrides)
    command = ["scanmend", "train", "--recipe", Path(recipe_name).name, "--out", model_directory.name]
    command += [f"--meshes={path.resolve().name}" for path in mesh_paths]
    command += [f"--{option}={value}" for option, value in (overrides | _drop_none_values(minutes=minutes)).items()]
    progress = None
    with stop_on_interrupt() as stop_event:
        for progress in train_recipe(
            recipe,
            recipe_path,
            mesh_paths,
            model_directory,
            minutes=minutes,
            worker_count=worker_count,
            command=shlex.join(command),
            should_stop=stop_event.is_set,
        ):
            print_error(
                f"{progress.step.seconds:.0f} s, step {progress.step.index} of {recipe.steps}: "
                f"loss {progress.loss:.4f}, {progress.steps_per_second:.1f} steps a second, "
                f"{progress.data_wait_fraction:.0%} spent waiting for data"
            )
    if progress:
        resume_hint = "" if progress.is_finished else " The run is unfinished. The same command resumes it."
        print(f"Wrote {model_directory}.{resume_hint}")
