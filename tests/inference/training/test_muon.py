import torch

from scanmend.inference.training.muon import Muon


def test_step_equalises_singular_values():
    weight = torch.nn.Parameter(torch.zeros(4, 4))
    weight.grad = torch.diag(torch.tensor([1, 0.3, 0.1, 0.03]))
    optimiser = Muon([weight], 0)
    optimiser.param_groups[0]["lr"] = 1

    optimiser.step()

    update = -weight.diag()
    assert 0 < update.max() < 2 * update.min()
