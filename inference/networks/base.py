"""The base class of the trainable networks."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scanmend.inference.training.examples import Sampler
from scanmend.inference.training.precision import has_bfloat16


class Network(nn.Module):
    """The interface between a network and the training loop."""

    batch_size = 4
    """Number of examples in a batch. A recipe may override it."""
    neutral_modules: tuple[str, ...] = ()
    """Top-level modules whose initial weights do not affect the output, so that a parent network may lack them."""

    @property
    def device(self) -> torch.device:
        """The device of the network's parameters."""
        return next(self.parameters()).device

    @property
    def teacher(self) -> Any:
        """The network from which this one is being fine-tuned, or None."""
        return self.__dict__.get("_teacher")

    def set_teacher(self, teacher: Network | None) -> None:
        """Store `teacher` without registering it as a submodule, so that its weights are neither trained nor saved."""
        self.__dict__["_teacher"] = teacher

    def sample_batch(self, draw: Sampler[Any], rng: np.random.Generator) -> Any:
        """Sample examples with `draw`, and convert them to the input of `compute_loss`.

        This may run in a data loader's process, on a copy of the network whose weights are outdated.
        """
        raise NotImplementedError

    def compute_loss(self, batch: Any) -> Tensor:
        """Return the scalar loss of a `batch` from `sample_batch`."""
        raise NotImplementedError

    def run_subgraph(self, name: str, /, *inputs: Any) -> tuple[Tensor, ...]:
        """Run the method `name` on `inputs` in torch. This implements `SubgraphRunner`."""
        return getattr(self, name)(*map(self.to_tensor, inputs))

    def enable_mixed_precision(self) -> torch.autocast:
        """Return a context that computes in bfloat16 while training, where the hardware has it."""
        enabled = self.training and has_bfloat16(self.device)
        return torch.autocast(self.device.type if enabled else "cpu", torch.bfloat16, enabled=enabled)

    def to_tensor(self, array: np.ndarray | Tensor) -> Tensor:
        """Copy `array` to the network's device, without blocking on a CUDA device's queue."""
        device = self.device
        return torch.as_tensor(array).to(device, non_blocking=device.type == "cuda")
