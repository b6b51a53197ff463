import json
import subprocess
import sys

import torch
from distinct_scans import write_distinct_scans
from scenes import OUTLIER, create_mask, write_labels

TRAINING_SCRIPT = """
import sys, torch
from scanmend.inference.training.loop import Trainer
from scanmend.inference.training import distributed
from scanmend.main import main

original_fit = Trainer.fit
def record_fit(trainer, *arguments, **settings):
    losses = []
    for step in original_fit(trainer, *arguments, **settings):
        losses.append(step.loss)
        if step.is_last:
            torch.save((losses, trainer.network.state_dict()), f"{distributed.get_rank()}.pt")
        yield step
Trainer.fit = record_fit
main()
"""


def test_torchrun_trains_one_model_on_different_batches(scan_directory, tmp_path):
    for name in write_distinct_scans(scan_directory, "abc"):
        write_labels(scan_directory, name, artefacts=create_mask(OUTLIER))
    (tmp_path / "train.py").write_text(TRAINING_SCRIPT)
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "train.py",
    ]
    arguments = ["train", scan_directory, "--task", "artefacts", "--from", "scratch", "--minutes", "0.05", "--out", "m"]
    run = subprocess.run([*launcher, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.count("Wrote m.") == 1, run.stderr
    (losses, weights), (other_losses, other_weights) = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert len(losses) == len(other_losses) and losses != other_losses
    torch.testing.assert_close(weights, other_weights, rtol=0, atol=0)
    assert json.loads((tmp_path / "m/card.json").read_text())["scores"]["after"] is not None
