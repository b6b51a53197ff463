from contextlib import closing
from itertools import islice, repeat

import pytest
import torch

from scanmend.app.models.model_card import ModelCard
from scanmend.app.models.network_model import build_network
from scanmend.app.tasks.registry import get_task
from scanmend.inference.networks.base import Network
from scanmend.inference.training.loading import load_batches
from scanmend.inference.training.loop import Schedule, Trainer

SMALL_CONFIGS = {
    "parts": ({"widths": [16, 16, 16, 16, 16]}, {"small": True}),
    "voxels": ({"flat": [8, 8, 8, 8], "lifted": 8, "solid": [16, 16, 16], "depth": 1}, {}),
}


def make_trainer(task, seed=0):
    torch.manual_seed(seed)
    card = ModelCard(
        task, 0.5, architecture=SMALL_CONFIGS[task][0], classes=list(get_task(task).require_training().default_classes)
    )
    network = build_network(card).requires_grad_()
    network.batch_size = 1
    return Trainer(network, Schedule(0.01, steps=1000))


def sample_batch(task, trainer):
    simulate = get_task(task).require_training().create_simulator(SMALL_CONFIGS[task][1], {})
    with closing(load_batches(trainer.network, simulate, [0], 0)) as batches:
        return next(batches)


def collect_losses(trainer, batch, step_count):
    torch.manual_seed(1)
    return [step.loss for step in islice(trainer.fit(repeat(batch)), step_count)]


@pytest.mark.parametrize("task", SMALL_CONFIGS)
def test_fit_reduces_loss_on_one_batch(task):
    trainer = make_trainer(task)
    if task == "voxels":  # as in fine-tuning, so that only the occupancy loss is measured
        trainer.network.poses.requires_grad_(False)
    first, *_, last = collect_losses(trainer, sample_batch(task, trainer), 25)
    assert 0 < last < 0.85 * first


def test_load_state_reproduces_training_steps():
    trainer = make_trainer("voxels")
    batch = sample_batch("voxels", trainer)
    collect_losses(trainer, batch, 2)
    restored = make_trainer("voxels", seed=5)
    restored.load_state(trainer.get_state())
    assert collect_losses(restored, batch, 2) == pytest.approx(collect_losses(trainer, batch, 2))
    torch.testing.assert_close(restored.network.state_dict(), trainer.network.state_dict())


class LinearNetwork(Network):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def compute_loss(self, batch):
        return self.weight.sum() * batch


def test_compute_learning_rate_warms_up_and_decays():
    schedule = Schedule(1, steps=1000)
    rates = [schedule.compute_learning_rate(0, step) for step in (0, 14, 200, 650, 1000)]

    assert rates == pytest.approx([1 / 30, 0.5, 1, 0.5, 0.01])


def test_fit_clips_gradient_and_skips_non_finite_one():
    network = LinearNetwork()

    list(Trainer(network, Schedule(1, optimiser="SGD", warm_up_steps=1)).fit([float("inf"), 1000.0]))

    assert network.weight.item() == pytest.approx(-2)
