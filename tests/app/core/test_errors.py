import json
import pickle
import shutil
from pathlib import Path

import pytest

from scanmend import ScanmendError, load_model, read_scan
from scanmend.app.core.errors import FileReadError, create_read_error, decode_error, encode_error, format_error
from scanmend.app.core.hints import COMMAND_LINE_HINTS, Hint, join_messages
from scanmend.app.io.scans import grids
from scanmend.resources import ROOT

ERROR = create_read_error(Path("a.bag"), "the file is a recording", Hint.UNPACK_RECORDING, scan_count=2)
MESSAGE = "Cannot read a.bag: the file is a recording. Unpack it into scans first, with `scanmend unpack`."


def test_str_includes_command_line_hint():
    assert str(ERROR) == format_error(ERROR) == MESSAGE
    assert COMMAND_LINE_HINTS.keys() == set(Hint)


def test_init_takes_hint_from_joined_messages():
    error = ScanmendError(join_messages(["Nothing was read.", ERROR.message]))
    assert (error.hint, str(error)) == (Hint.UNPACK_RECORDING, f"Nothing was read. {MESSAGE}")


def test_pickle_preserves_type_and_fields():
    restored = pickle.loads(pickle.dumps(ERROR.with_prefix("job")))
    assert (type(restored), restored.path, restored.hint) == (FileReadError, Path("a.bag"), Hint.UNPACK_RECORDING)
    assert (restored.values["scan_count"], str(restored)) == (2, f"job: {MESSAGE}")


@pytest.mark.parametrize("error", [ERROR, ScanmendError("no path or hint")])
def test_encode_error_round_trips_through_json(error):
    assert vars(decode_error(json.loads(json.dumps(encode_error(error))))) == vars(error)


@pytest.mark.parametrize(("faulty_reader", "error_type"), [(None, TypeError), (lambda path: None, AttributeError)])
def test_wrap_read_errors_propagates_programming_error(scan_directory, monkeypatch, faulty_reader, error_type):
    monkeypatch.setattr(grids, "read_image_file", faulty_reader)
    with pytest.raises(error_type):
        read_scan(scan_directory / "a.png")


@pytest.mark.parametrize("architecture", [None, [], {"unknown_key": 1}, {"widths": "x"}], ids=str)
def test_wrap_read_errors_converts_invalid_card_architecture(tmp_path, architecture):
    model_directory = shutil.copytree(ROOT / "models" / "artefacts", tmp_path / "model")
    card = json.loads((model_directory / "card.json").read_text())
    (model_directory / "card.json").write_text(json.dumps(card | {"architecture": architecture}))
    with pytest.raises(FileReadError):
        load_model(model_directory)
