"""Read an ONNX file together with the tensors that it stores in other files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

_LOCATION_KEY = "location"
_MAX_MODEL_BYTES = 2**31 - 1
"""The largest message that Protocol Buffers can serialise."""


def read_self_contained_model(path: Path) -> bytes:
    """Return the model at `path` with every external tensor embedded.

    ONNX Runtime then opens no file that the model names, and a hash of the result covers all weights.
    """
    content = path.read_bytes()
    if _LOCATION_KEY.encode() not in content:
        return content
    import onnx

    model = onnx.load_model_from_string(content)
    tensors = [
        message
        for message in _walk_messages(model)
        if isinstance(message, onnx.TensorProto) and message.data_location == onnx.TensorProto.EXTERNAL
    ]
    available_bytes = _MAX_MODEL_BYTES - len(content)
    for tensor in tensors:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        tensor.raw_data = data = _read_tensor_data(tensor.name, fields, path.resolve().parent, available_bytes)
        available_bytes -= len(data)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model.SerializeToString() if tensors else content


def _walk_messages(message: Any) -> Iterator[Any]:
    """Yield `message` and all nested in it: tensors also occur in attributes, subgraphs and functions."""
    yield message
    for descriptor in message.DESCRIPTOR.fields:
        if descriptor.message_type is None:
            continue
        if descriptor.is_repeated:
            for child in getattr(message, descriptor.name):
                yield from _walk_messages(child)
        elif message.HasField(descriptor.name):
            yield from _walk_messages(getattr(message, descriptor.name))


def _read_tensor_data(name: str, fields: dict[str, str], model_directory: Path, max_bytes: int) -> bytes:
    location = fields.get(_LOCATION_KEY, "")
    data_path = (model_directory / location).resolve()
    if not data_path.is_relative_to(model_directory):
        raise ValueError(
            f"tensor {name!r} is stored in {location!r}, which resolves outside the model's directory. "
            "Export the model again, with its data file in the same directory"
        )
    if not data_path.is_file():
        raise ValueError(f"tensor {name!r} is stored in {location!r}, which is missing. Copy that file with the model")
    file_size, offset = data_path.stat().st_size, int(fields.get("offset", 0))
    length = int(fields.get("length", file_size - offset))
    if not 0 <= offset <= offset + length <= file_size:
        raise ValueError(f"tensor {name!r} needs {length} bytes at offset {offset}, but {location!r} has {file_size}")
    if length > max_bytes:
        raise ValueError(f"with the tensors in {location!r}, the model exceeds the limit of 2 GiB")
    with data_path.open("rb") as file:
        file.seek(offset)
        return file.read(length)
