"""Train variants of 3D-R2N2 with one small, equal budget, through the command line: `r2n2 SHAPES`."""

import json
import sys
import tempfile
from pathlib import Path

from scanmend.app.models.model_card import read_card
from scanmend.benchmarks.command_line import run_scanmend
from scanmend.benchmarks.tables import print_header, print_row

OBJECT_COUNT = 460
COMMON_SETTINGS: dict[str, object] = {
    "WIDTH": 0.125,
    "FEATURE_SIZE": 128,
    "RNN_HIDDEN_SIZE": 16,
    "BATCH_SIZE": 4,
    "EPOCH_COUNT": 3,
    "ADAM_LEARN_RATE": 0.002,
    "VALIDATION_INTERVAL": 10_000,
}
VARIANTS = (
    ("SIMPLE", "GRU", "SGD"),
    ("SIMPLE", "GRU", "ADAM"),
    ("DILATED", "GRU", "ADAM"),
    ("RESIDUAL", "GRU", "ADAM"),
    ("RESIDUAL", "LSTM", "ADAM"),
)
"""The encoder and decoder mode, the recurrent unit and the optimiser of each variant."""


def main(shape_directory: Path, temporary_directory: Path) -> None:
    """Render the training meshes of `shape_directory`, and print each variant's validation scores."""
    dataset_directory, parameters_path = temporary_directory / "objects", temporary_directory / "params.json"
    run_scanmend(
        "synth", "shapes", "--meshes", shape_directory / "train", "--count", OBJECT_COUNT, "--out", dataset_directory
    )
    print_header("Network", "Optimiser", "Steps", "Validation loss", "Validation IoU")
    for index, (mode, recurrent_unit, optimiser) in enumerate(VARIANTS):
        settings = {"ENCODER_MODE": mode, "DECODER_MODE": mode, "RNN_MODE": recurrent_unit, "OPTIMIZER": optimiser}
        parameters_path.write_text(json.dumps({"TRAIN": COMMON_SETTINGS | settings}))
        model_directory = temporary_directory / str(index)
        run_scanmend("train", dataset_directory, "--task=voxels", "--params", parameters_path, "--out", model_directory)
        card = read_card(model_directory)
        name = f"{mode.lower()}-{recurrent_unit}-{mode.lower()}"
        print_row(name, optimiser, card.training["steps"], card.scores["validation_loss"], card.scores["after"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]), Path(directory))
