"""The training loop of all networks."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from scanmend.inference.networks.base import Network
from scanmend.inference.training import distributed
from scanmend.inference.training.muon import Muon


@dataclass(frozen=True)
class Schedule:
    """Optimiser settings and learning rate schedule. A run ends after `seconds` or `steps`, whichever comes first."""

    learning_rate: float
    seconds: float = math.inf
    steps: float = math.inf
    weight_decay: float = 0
    optimiser: Literal["MUON", "ADAM", "SGD"] = "MUON"
    """With Muon, biases and narrow layers use Adam."""
    adam_epsilon: float = 1e-8
    _: KW_ONLY
    warm_up_steps: int = 30
    decay_fraction: float = 0.7
    """The learning rate decays linearly over this final fraction of the run."""
    min_rate_factor: float = 0.01
    max_gradient_norm: float = 2.0
    min_muon_channels: int = 16
    """Layers with fewer channels are input and output layers, which train better with Adam."""
    adam_betas: tuple[float, float] = (0.9, 0.98)
    sgd_momentum: float = 0.9

    def compute_progress(self, seconds: float, steps: int) -> float:
        """Return the completed fraction of the run after `seconds` and `steps`."""
        return max(seconds / self.seconds, steps / self.steps)

    def compute_learning_rate(self, seconds: float, steps: int) -> float:
        """Return the learning rate after `seconds` and `steps`: linear warm-up, a plateau, then linear decay."""
        warm_up = min((steps + 1) / self.warm_up_steps, 1)
        decay = (1 - self.compute_progress(seconds, steps)) / self.decay_fraction
        return self.learning_rate * warm_up * min(max(decay, self.min_rate_factor), 1)


@dataclass(frozen=True)
class StepResult:
    """The result of one training step. `index` and `seconds` count from the start of the run, across resumes."""

    index: int
    seconds: float
    loss: float
    wait_seconds: float
    """Seconds that the step waited for its batch."""
    is_last: bool


class Trainer:
    """Trains a network, and stores its optimisers and its position in the schedule."""

    def __init__(self, network: Network, schedule: Schedule) -> None:
        self.network = network
        self.schedule = schedule
        self.steps = 0
        self.seconds = 0.0
        self._optimisers = _build_optimisers(network, schedule)

    @property
    def is_finished(self) -> bool:
        """Whether the schedule is complete."""
        return self.schedule.compute_progress(self.seconds, self.steps) >= 1

    def fit(self, batches: Iterable[Any], stopped: Callable[[], bool] = lambda: False) -> Generator[StepResult]:
        """Train on `batches` until the schedule ends or `stopped` returns True, and yield after each step.

        Time that the caller spends between steps counts towards the schedule.
        """
        loss_module = distributed.wrap_data_parallel(_LossModule(self.network))
        start_time = request_time = None
        for batch in batches:
            receive_time = time.monotonic()
            start_time = start_time or receive_time - self.seconds  # excludes the wait for the first batch
            loss = self._run_training_step(loss_module, batch)
            self.steps += 1
            self.seconds, stop_requested = distributed.reduce_max(time.monotonic() - start_time, stopped())
            is_last = bool(stop_requested) or self.is_finished
            yield StepResult(self.steps, self.seconds, loss, receive_time - (request_time or receive_time), is_last)
            if is_last:
                return
            request_time = time.monotonic()

    def get_state(self) -> dict[str, Tensor]:
        """Return a CPU copy of the weights, optimiser state and progress, as named tensors for a checkpoint."""
        state = {f"network/{name}": weight for name, weight in self.network.state_dict().items()}
        for optimiser_index, optimiser in enumerate(self._optimisers):
            for index, moments in optimiser.state_dict()["state"].items():
                state |= {f"optimiser-{optimiser_index}/{index}/{name}": value for name, value in moments.items()}
        state["steps"] = torch.tensor(self.steps)
        state["seconds"] = torch.tensor(self.seconds, dtype=torch.float64)
        return {name: value.to("cpu", copy=True).contiguous() for name, value in state.items()}

    def load_state(self, state: dict[str, Tensor]) -> None:
        """Load a `state` from `get_state`."""
        self.network.load_state_dict(_select_by_prefix("network/", state))
        for optimiser_index, optimiser in enumerate(self._optimisers):
            moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in _select_by_prefix(f"optimiser-{optimiser_index}/", state).items():
                index, name = key.split("/")
                moments[int(index)][name] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        self.steps = int(state["steps"])
        self.seconds = float(state["seconds"])

    def _run_training_step(self, loss_module: nn.Module, batch: Any) -> float:
        """Take one optimiser step on `batch`, and return its loss."""
        torch.set_flush_denormal(True)  # denormal gradients are very slow on a CPU
        self.network.train()
        try:
            self.network.zero_grad()
            loss = loss_module(batch)
            loss.backward()
            gradient_norm = nn.utils.clip_grad_norm_(self.network.parameters(), self.schedule.max_gradient_norm)
            # One transfer fetches both values, and the optimisers then overlap with loading the next batch.
            loss_value, norm_value = torch.stack([loss.detach().float(), gradient_norm]).tolist()
            if math.isfinite(norm_value):  # a non-finite gradient must not corrupt the weights
                for optimiser in self._optimisers:
                    for group in optimiser.param_groups:
                        group["lr"] = self.schedule.compute_learning_rate(self.seconds, self.steps)
                    optimiser.step()
            return loss_value
        finally:
            self.network.eval()
            torch.set_flush_denormal(False)


class _LossModule(nn.Module):
    """Exposes a network's loss as `forward`, which is the method that DistributedDataParallel hooks."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Any) -> Tensor:
        return self.network.compute_loss(batch)


def _build_optimisers(network: Network, schedule: Schedule) -> list[torch.optim.Optimizer]:
    """Build the optimisers for the trainable weights of `network`."""
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    if schedule.optimiser == "SGD":
        return [torch.optim.SGD(weights, momentum=schedule.sgd_momentum)]

    def uses_muon(weight: Tensor) -> bool:
        is_wide_matrix = weight.ndim > 1 and min(weight.shape[:2]) >= schedule.min_muon_channels
        return schedule.optimiser == "MUON" and is_wide_matrix

    muon_weights = [weight for weight in weights if uses_muon(weight)]
    adam_weights = [weight for weight in weights if not uses_muon(weight)]
    adam = torch.optim.Adam(adam_weights, betas=schedule.adam_betas, eps=schedule.adam_epsilon)
    return [adam, Muon(muon_weights, schedule.weight_decay)] if muon_weights else [adam]


def _select_by_prefix(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the entries of `state` whose names start with `prefix`, with the prefix removed."""
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}
