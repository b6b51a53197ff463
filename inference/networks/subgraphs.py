"""The interface through which a predictor runs a network's subgraphs: methods from tensors to a tuple of tensors.

The NumPy code between subgraphs does not import torch, which takes seconds to load. A subgraph is run either by the
network itself, as training requires, or by ONNX Runtime, which starts quickly.
"""

from typing import Any, Protocol

import numpy as np


class SubgraphRunner(Protocol):
    """Runs the subgraphs of one network."""

    def __call__(self, name: str, /, *inputs: Any) -> tuple[Any, ...]:
        """Run the subgraph `name` on `inputs`, which are arrays or earlier outputs. Return tensors or arrays."""


def to_numpy(output: Any) -> np.ndarray:
    """Convert a subgraph's `output`, a tensor or an array, to a NumPy array."""
    return output if isinstance(output, np.ndarray) else output.detach().cpu().numpy()


def sigmoid(logits: Any) -> np.ndarray:
    """Return the logistic function of a tensor or array of `logits` as an array, without overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * to_numpy(logits))
