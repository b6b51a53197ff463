"""Dispatch a command line to its command, and convert the outcome to an exit status."""

import io
import os
import sys
from collections.abc import Callable, Sequence

import typer

import scanmend
from scanmend.app.cli.audit import run_audit
from scanmend.app.cli.cell import run_cell
from scanmend.app.cli.compare import run_compare
from scanmend.app.cli.demo import run_demo
from scanmend.app.cli.diff import run_diff
from scanmend.app.cli.evaluate import run_evaluate
from scanmend.app.cli.export import run_export
from scanmend.app.cli.import_ import run_import
from scanmend.app.cli.info import run_info
from scanmend.app.cli.inspect_ import run_inspect
from scanmend.app.cli.label import run_label
from scanmend.app.cli.learn import run_learn
from scanmend.app.cli.merge import run_merge
from scanmend.app.cli.mesh import run_mesh
from scanmend.app.cli.migrate import run_migrate
from scanmend.app.cli.models import run_models
from scanmend.app.cli.onnx import run_onnx
from scanmend.app.cli.open import WindowLauncher, run_open
from scanmend.app.cli.predict import run_predict
from scanmend.app.cli.snapshot import run_snapshot
from scanmend.app.cli.split import run_split
from scanmend.app.cli.synth import synth_commands
from scanmend.app.cli.terminal import print_error
from scanmend.app.cli.train import run_train
from scanmend.app.cli.unpack import run_unpack
from scanmend.app.core.errors import format_error

_COMMANDS: dict[str, Callable[..., None] | typer.Typer] = {
    "open": run_open,
    "demo": run_demo,
    "info": run_info,
    "predict": run_predict,
    "label": run_label,
    "import": run_import,
    "export": run_export,
    "unpack": run_unpack,
    "merge": run_merge,
    "split": run_split,
    "snapshot": run_snapshot,
    "diff": run_diff,
    "migrate": run_migrate,
    "evaluate": run_evaluate,
    "audit": run_audit,
    "compare": run_compare,
    "inspect": run_inspect,
    "train": run_train,
    "learn": run_learn,
    "onnx": run_onnx,
    "mesh": run_mesh,
    "cell": run_cell,
    "models": run_models,
    "synth": synth_commands,
}
_HELP_FLAGS = ["-h", "--help"]
_HELP = """Clean, segment, label and learn from 3D scans, and reconstruct voxels from images.

With no command, `scanmend [PATH...]` opens the window."""


def run_cli(arguments: Sequence[str], launch_window: WindowLauncher) -> int:
    """Run the command line `arguments`, and return the exit status: 0 success, 1 failure, 2 usage error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if list(arguments) == ["--version"]:
        print(scanmend.__version__)
        return 0
    if not arguments or arguments[0] not in (*_COMMANDS, *_HELP_FLAGS):
        arguments = ["open", *arguments]
    # Typer inspects the signature of every registered command, so only the top-level help registers all of them.
    program = _create_program(list(_COMMANDS) if arguments[0] in _HELP_FLAGS else [arguments[0]])
    try:
        typer.main.get_group(program).main(list(arguments), "scanmend", obj=launch_window)
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except Exception as error:
        if os.environ.get("SCANMEND_TRACEBACK"):
            raise
        print_error(format_error(error))
    return 1


def _create_program(command_names: list[str]) -> typer.Typer:
    program = typer.Typer(
        help=_HELP, add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": _HELP_FLAGS}
    )
    for name in command_names:
        command = _COMMANDS[name]
        if isinstance(command, typer.Typer):
            program.add_typer(command, name=name)
        else:
            program.command(name)(command)
    return program
