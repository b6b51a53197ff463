"""Errors that users can resolve, and their formatting without a traceback."""

import copy
import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, cast

from scanmend.app.core.hints import Hint, Message

_DYNAMICALLY_TYPED_SUFFIXES = (".json", ".yaml", ".yml")
"""Formats in which the file determines each value's type, so that a `TypeError` indicates bad input."""
_REPORTED_FRAME_COUNT = 3

_VALIDATION_MESSAGES = {
    "unexpected_keyword_argument": "Extra inputs are not permitted",
    "dataclass_type": "Input should be a valid dictionary",
}
"""By pydantic's error type. Its own messages for dataclasses describe a Python call, and not a file."""


class ScanmendError(Exception):
    """An error that the user can resolve. `str(error)` is the complete message, including the hint.

    Attributes:
        text: The description of the problem, without the hint.
        path: The file or directory that `text` names, if any.
        hint: The code of the next step, if its wording depends on the interface.
        values: The offending values by name. They must be picklable.
    """

    def __init__(self, text: str, /, *, path: Path | None = None, hint: Hint | None = None, **values: object) -> None:
        if isinstance(text, Message):
            hint = hint or text.hint
            text = text.text
        super().__init__(text)
        self.text = text
        self.path = path
        self.hint = hint
        self.values = values

    def __str__(self) -> str:
        return str(self.message)

    @property
    def message(self) -> Message:
        """The complete message, with the hint code attached."""
        return Message(self.text, self.hint)

    def with_prefix(self, prefix: str) -> Self:
        """Return a copy of the same type whose text is `prefix: text`."""
        error = copy.copy(self)
        error.text = f"{prefix}: {self.text}"
        error.args = (error.text,)
        return error


class FileReadError(ScanmendError):
    """The file at `path` is unreadable or invalid. `values["reason"]` is the cause, without the path."""


def create_read_error(path: Path, reason: str, hint: Hint | None = None, **values: object) -> FileReadError:
    """Create the error for a file at `path` that cannot be read because of `reason`."""
    return FileReadError(f"Cannot read {path}: {reason}", path=path, hint=hint, reason=reason, **values)


def create_missing_extra_error(extra: str, purpose: str) -> ScanmendError:
    """Create the error for the optional dependency group `extra`. `purpose` is the subject of the message."""
    return ScanmendError(
        f'{purpose} needs the extra "{extra}". In the checkout, run: pip install ".[{extra}]"', extra=extra
    )


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert the exceptions that invalid content of `path` causes into `FileReadError`.

    Parsers reject a file by raising `ValueError`. A `ScanmendError` and programming errors propagate unchanged.
    """
    try:
        yield
    except ScanmendError:
        raise
    except Exception as error:
        if _is_programming_error(error, path):
            raise
        raise create_read_error(path, format_cause(error)) from error


def _is_programming_error(error: Exception, path: Path) -> bool:
    if isinstance(error, NameError | ImportError):
        return True
    *_, (raising_frame, _) = traceback.walk_tb(error.__traceback__)
    if not raising_frame.f_globals.get("__name__", "").startswith("scanmend."):
        return False  # third-party parsers raise exceptions of every type on a corrupt file
    if isinstance(error, TypeError | AttributeError):
        return path.suffix.lower() not in _DYNAMICALLY_TYPED_SUFFIXES
    return type(error) in (AssertionError, RuntimeError, NotImplementedError)


def format_error(error: Exception) -> str:
    """Return the message for any `error`. An unexpected type is reported as internal, with its last stack frames."""
    if isinstance(error, OSError) and error.filename:
        return f"{format_cause(error)}: {error.filename}"
    if isinstance(error, ScanmendError | MemoryError | OSError):
        return format_cause(error)
    frames = traceback.extract_tb(error.__traceback__)[-_REPORTED_FRAME_COUNT:]
    locations = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"internal error ({type(error).__name__}: {error}) at {locations}"


def format_cause(error: BaseException) -> str:
    """Return the description of `error`, without its type or location. A `ScanmendError` keeps its hint code."""
    if isinstance(error, ScanmendError):
        return error.message
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if type(error).__name__ == "ValidationError":  # pydantic's, which is too slow to import at every start
        first_error = cast(Any, error).errors()[0]
        message = _VALIDATION_MESSAGES.get(first_error["type"], first_error["msg"])
        return ": ".join(filter(None, [".".join(map(str, first_error["loc"])), message]))
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) or type(error).__name__


def encode_error(error: ScanmendError) -> dict[str, Any]:
    """Return the fields of `error` as JSON data for another process. Values of other types become strings."""
    return {
        "text": error.text,
        "path": error.path and str(error.path),
        "hint": error.hint and error.hint.name,
        "values": json.loads(json.dumps(error.values, default=str)),
    }


def decode_error(fields: dict[str, Any]) -> ScanmendError:
    """Rebuild an error from the `fields` that `encode_error` returned."""
    path, hint = fields["path"], fields["hint"]
    return ScanmendError(fields["text"], path=path and Path(path), hint=hint and Hint[hint], **fields["values"])
