"""A labelled project, and directories of predictions for it."""

from scenes import OUTLIER, create_block_ids, create_mask, write_labels, write_png

from scanmend import Project

LAYERS = {"artefacts": create_mask(OUTLIER), "parts": create_block_ids()}


def create_labelled_project(directory):
    """Approve `LAYERS` for the block scans "a" and "b" in `directory`, and return its project."""
    for name in "ab":
        write_labels(directory, name, **LAYERS)
    return Project(directory)


def write_predictions(directory, task, names):
    """Write the ground truth of `task` as the prediction for each of `names`, and return `directory`."""
    for name in names:
        write_png(directory / f"{name}.{task}.png", LAYERS[task])
    return directory
