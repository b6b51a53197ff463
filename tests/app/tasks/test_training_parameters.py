from fuzzing import count_rejected_mutations

from scanmend.app.tasks.training_parameters import TrainingParameters


def test_from_file_handles_mutated_json(tmp_path):
    path = tmp_path / "params.json"
    content = b'{"TRAIN": {"MINUTES": 2, "BATCH_SIZE": 4, "RNN_MODE": "GRU", "SEED": 1}}'
    assert count_rejected_mutations(path, content, lambda: TrainingParameters.from_file(path))
