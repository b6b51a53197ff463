"""Recipes: TOML files that specify how a model is trained on simulated data."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from scanmend.app.core.errors import ScanmendError, wrap_read_errors
from scanmend.app.io.text import MAX_SIDECAR_MEGABYTES, read_text
from scanmend.resources import RECIPES


class Recipe(BaseModel):
    """The content of a recipe file."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)

    task: str
    description: str
    """The description in the model's card."""
    start: str | None = None
    """The name or directory of the model that supplies the initial weights. By default they are random."""
    reinitialise: list[str] = []
    """Top-level modules of the network that start from random weights, even if `start` has them."""
    architecture: dict[str, Any] | None = None
    """The network's arguments; by default those of `start`, or else the task's."""
    threshold: float | None = Field(default=None, ge=0, le=1)

    steps: int = Field(gt=0)
    seed: int = Field(default=0, ge=0, lt=2**63)
    learning_rate: float = Field(gt=0)
    decay_fraction: float = Field(default=0.7, gt=0, le=1)
    """The learning rate decays linearly over this final fraction of the steps."""
    weight_decay: float = Field(default=0.02, ge=0)
    batch_size: int | None = Field(default=None, gt=0)
    """Examples in each step, for each training process; by default the network's own."""
    reuse: int = Field(default=1, gt=0)
    """How many times each simulated example is trained on."""
    pool: int = Field(default=64, gt=0)
    """The size of each worker's shuffle buffer of reused examples."""

    replay: int | None = Field(default=None, gt=0)
    """For parts: the size of a replay buffer on the device, which replaces the workers' shuffle buffers."""
    meshes: dict[str, str] = {}
    """Maps the source names in `data` to directories in the mesh collections, such as `parts/train`."""
    exclude: list[str] = []
    """Glob patterns of mesh file names to exclude."""
    data: dict[str, Any] = {}
    """The simulator's configuration. The task defines its keys."""


def find_recipe(name: str) -> Path:
    """Return the path of the bundled recipe `name`, or else `name` as the path of a recipe file."""
    bundled_paths = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = bundled_paths.get(name, Path(name))
    if not path.is_file():
        raise ScanmendError(f"Recipe {name} was not found. Give a TOML file, or one of {', '.join(bundled_paths)}.")
    return path


def read_recipe(path: Path) -> Recipe:
    """Read and validate the recipe at `path`."""
    with wrap_read_errors(path):
        return Recipe.model_validate(tomllib.loads(read_text(path, MAX_SIDECAR_MEGABYTES)))
