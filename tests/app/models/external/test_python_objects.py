import time

import pytest
import torch
from scenes import OUTLIER, create_block_ids, create_blocks_scan, create_mask, write_block_scans, write_labels

from scanmend import Project, ScanmendError, evaluate, load_model


class StatefulModel:
    """Fails if two threads are in `predict` at once."""

    is_busy = False

    def predict(self, scan):
        assert not self.is_busy
        self.is_busy = True
        time.sleep(0.05)
        self.is_busy = False
        return create_block_ids()


def test_evaluate_calls_object_on_one_thread_at_a_time(tmp_path):
    write_block_scans(tmp_path)
    for name in "abc":
        write_labels(tmp_path, name, parts=create_block_ids())
    evaluation = evaluate(Project(tmp_path), StatefulModel(), task="parts")
    assert (evaluation.mean["overlap_f"], len(evaluation.included_items)) == (1, 3)


def test_predict_accepts_tensor_with_gradients():
    class TorchModel:
        def predict(self, scan):
            return {"logits": (0.7 - torch.tensor(scan.depth, requires_grad=True))}

    assert (load_model(TorchModel(), "artefacts").predict(create_blocks_scan()).values == create_mask(OUTLIER)).all()


def test_predict_retains_threshold_of_returned_prediction():
    class FaintModel:
        threshold = 0.1

        def predict(self, scan):
            return create_mask(OUTLIER) / 255 * 0.2

    class Wrapper:
        def predict(self, scan):
            return load_model(FaintModel(), "artefacts").predict(scan)

    assert (load_model(Wrapper(), "artefacts").predict(create_blocks_scan()).values == create_mask(OUTLIER)).all()


def test_load_model_rejects_object_without_task_or_predict():
    with pytest.raises(ScanmendError, match="StatefulModel needs a task"):
        load_model(StatefulModel())
    with pytest.raises(ScanmendError, match="dict is not a model"):
        load_model({}, task="parts")
