"""The `onnx` command."""

from pathlib import Path
from typing import Annotated

import typer

from scanmend.app.cli import options


def run_onnx(
    model_name: Annotated[str, typer.Argument(metavar="M", help="A model's name or directory.")],
    output_path: Annotated[Path, typer.Option("--out", metavar="FILE", help="The ONNX file to write.")],
    threshold: options.ThresholdOption = None,
) -> None:
    """Export a network to an ONNX file, which --model accepts."""
    from scanmend.app.models.registry import load_model
    from scanmend.app.workflows.export_onnx import export_onnx

    export_onnx(load_model(model_name).at(threshold), output_path)
    print(f"Wrote {output_path}.")
