"""The `split` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from scanmend.app.cli import options
from scanmend.app.cli.terminal import print_json, print_table
from scanmend.app.core.counts import format_count
from scanmend.app.io.items import Item


def run_split(
    directory: options.DirectoryArgument,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH...]", help="The items or subdirectories to pin, as listed or as paths."),
    ] = None,
    pin: Annotated[
        Literal["train", "validation", "test", "none"] | None,
        typer.Option("--pin", help="The split for PATH and its scenes. none removes their pins."),
    ] = None,
    task: options.LayerOption = None,
    as_json: options.JsonOption = False,
    intrinsics: options.IntrinsicsOption = None,
    depth_scale: options.DepthScaleOption = None,
    store_directory: options.StoreOption = None,
) -> None:
    """Pin items to train, validation or test. Without --pin, list the split of each approved or pinned item."""
    from scanmend.app.project.splits import get_splits, list_pins

    if bool(paths) != bool(pin):
        raise typer.BadParameter("give both PATH and --pin, or neither")
    project = options.open_project([directory], store_directory, intrinsics, depth_scale).require_items(task)
    if paths and pin:
        items: dict[Item, None] = {}
        for path in paths:
            target = (project.directory / path if (project.directory / path).exists() else path).resolve()
            base = project.directory.resolve()
            name = project.directory / target.relative_to(base) if target.is_relative_to(base) else target
            if not (matches := [item for item in project.all_items if item.path.is_relative_to(name)]):
                raise typer.BadParameter(f"{path} is not an item of {project.directory}", param_hint="PATH")
            items |= dict.fromkeys(matches)
        project.pin_split(items, None if pin == "none" else pin)
        count = format_count(len(items), "item")
        print(f"Removed the pins of {count}." if pin == "none" else f"Pinned {count} to {pin}.")
        return
    pins = list_pins(project)
    splits = pins | get_splits(project, task)
    rows = [
        {"name": item.name, "split": splits[item], "pin": pins.get(item)}
        for item in project.all_items
        if item in splits
    ]
    if as_json:
        print_json({"items": rows})
    else:
        print_table([("name", "split", "pin"), *([value or "" for value in row.values()] for row in rows)])
