"""The output directory of a training run. Only an earlier model for the same task is ever replaced in it."""

import filecmp
from pathlib import Path

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.models.model_card import CARD_FILENAME, WEIGHTS_FILENAME, ModelCard, read_card
from scanmend.app.tasks.training_parameters import TrainingParameters
from scanmend.app.utils.atomic_write import write_bytes
from scanmend.app.utils.parallel import try_read
from scanmend.app.workflows.training.history import HISTORY_FILENAME
from scanmend.resources import MODELS

PARAMETERS_FILENAME = "params.json"
CHECKPOINT_DIRECTORY = ".scanmend-checkpoint"
"""The subdirectory of an unfinished run. It is deleted afterwards, so its name must not collide with a user's."""
BEST_DIRECTORY = "best"
"""The subdirectory of `CHECKPOINT_DIRECTORY` with the model that the run will output."""
LATEST_DIRECTORY = "last"
"""The subdirectory of `CHECKPOINT_DIRECTORY` with the most recent model."""
_MODEL_FILES = (HISTORY_FILENAME, PARAMETERS_FILENAME, WEIGHTS_FILENAME, CARD_FILENAME)
"""In write order: a directory counts as a model once it has a card."""


def check_destination(output_directory: Path, task: str) -> None:
    """Raise if writing a model to `output_directory` would replace anything but a trained model for `task`."""
    if output_directory.resolve().is_relative_to(MODELS.resolve()):
        raise ScanmendError(
            f"{output_directory} is among the bundled models, which are never replaced. Train into another directory."
        )
    replaceable_names = set[str]()
    if card := try_read(read_card, output_directory):
        if card.task != task:
            raise ScanmendError(
                f"{output_directory} contains a model for {card.task}, which a model for {task} would replace. "
                "Train into another directory."
            )
        replaceable_names = {CARD_FILENAME, WEIGHTS_FILENAME, HISTORY_FILENAME}
        if _matches_card(output_directory / PARAMETERS_FILENAME, card):
            replaceable_names.add(PARAMETERS_FILENAME)
    for name in _MODEL_FILES:
        path, checkpoint_path = output_directory / name, output_directory / CHECKPOINT_DIRECTORY / BEST_DIRECTORY / name
        if name in replaceable_names or not path.exists(follow_symlinks=False):
            continue
        with wrap_read_errors(path):
            is_from_interrupted_copy = checkpoint_path.exists() and filecmp.cmp(path, checkpoint_path, shallow=False)
        if not is_from_interrupted_copy:
            raise ScanmendError(
                f"{path} is not part of a Scanmend model, and training would replace it. "
                "Move it, or train into another directory."
            )


def _matches_card(parameters_path: Path, card: ModelCard) -> bool:
    """Return whether `parameters_path` contains only settings that the run recorded in `card`."""
    parameters = try_read(TrainingParameters.from_file, parameters_path)
    recorded_keys = {*card.training, *card.training.get("recurrent", ())}  # Release 0.3 nested the network settings.
    return parameters is not None and parameters.network_settings.keys() <= recorded_keys


def copy_model(source_directory: Path, output_directory: Path) -> None:
    """Copy the files of a trained model, and no other file of `source_directory`."""
    check_destination(output_directory, read_card(source_directory).task)
    for name in _MODEL_FILES:
        source_path = source_directory / name
        if name in (HISTORY_FILENAME, PARAMETERS_FILENAME) and not source_path.exists():  # A recipe writes neither.
            (output_directory / name).unlink(missing_ok=True)
            continue
        with wrap_read_errors(source_path):
            content = source_path.read_bytes()
        write_bytes(output_directory / name, content)
