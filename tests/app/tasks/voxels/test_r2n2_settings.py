import json

import pytest

from scanmend import load_model

SMALL_NETWORK = {"WIDTH": 0.04, "FEATURE_SIZE": 16, "RNN_HIDDEN_SIZE": 4, "BATCH_SIZE": 1}


def run_training(cli, image_set_directory, settings, *arguments, status=0):
    (image_set_directory.parent / "params.json").write_text(json.dumps({"MODE": "TRAIN", "TRAIN": settings}))
    options = "--out", image_set_directory.parent / "m", "--params", image_set_directory.parent / "params.json"
    return cli("train", image_set_directory, "--task", "voxels", *options, *arguments, status=status)


@pytest.mark.parametrize(
    "settings",
    [
        {
            "ENCODER_MODE": "SIMPLE",
            "DECODER_MODE": "SIMPLE",
            "OPTIMIZER": "SGD",
            "GD_LEARN_RATE": 0.05,
            "RNN_CELL_NUM": 2,
        },
        {"ENCODER_MODE": "DILATED", "DECODER_MODE": "DILATED", "TIME_STEP_COUNT": 2, "SHUFFLE_IMAGE_SEQUENCE": False},
        {"RNN_MODE": "LSTM", "TIME_STEP_COUNT": "RANDOM", "INITIALIZER": "XAVIER", "ADAM_EPSILON": 1e-7},
    ],
)
def test_train_applies_and_saves_r2n2_settings(cli, image_set_directory, settings):
    output = run_training(
        cli, image_set_directory, SMALL_NETWORK | settings | {"EPOCH_COUNT": 6, "VALIDATION_INTERVAL": 2}
    )
    assert [line.split()[3] for line in output.err.splitlines()] == ["2:", "4:", "6:"]
    assert json.loads((image_set_directory.parent / "m/params.json").read_text())["TRAIN"].items() >= settings.items()
    cli(
        "predict",
        image_set_directory,
        "--task",
        "voxels",
        "--model",
        image_set_directory.parent / "m",
        "--out",
        image_set_directory.parent / "out",
    )
    assert load_model(image_set_directory.parent / "m").card.architecture["rnn_mode"] == settings.get("RNN_MODE", "GRU")


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({"RNN_MODE": "RNN"}, (), "'GRU' or 'LSTM'"),
        ({"BATCH_SIZE": "8"}, (), "BATCH_SIZE is '8'"),
        ({"BATCHSIZE": 8}, (), "BATCHSIZE is not one of"),
        ({"RNN_MODE": "GRU"}, ("--from", "voxels"), "3D-R2N2"),
        ({"WIDTH": 0.5}, ("--from", "3d-r2n2"), "different architecture"),
    ],
)
def test_train_rejects_invalid_settings_without_writing(cli, image_set_directory, settings, arguments, cause):
    assert cause in run_training(cli, image_set_directory, settings, *arguments, status=1).err
    assert not (image_set_directory.parent / "m").exists()
