"""Hint codes: the next step after an error, which each interface words in its own terms."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Self


class Hint(Enum):
    """An action that resolves an error, and that is an option on the command line but a menu entry in the window."""

    ALIGN_VIEWS = auto()
    APPROVE_LABELS = auto()
    DISCARD_LABELS = auto()
    OVERWRITE_LABELS = auto()
    PROVIDE_CALIBRATION = auto()
    SELECT_CAMERA = auto()
    SELECT_LAYER = auto()
    SELECT_STORE = auto()
    SELECT_VOXEL_TASK = auto()
    SET_CAD_MESHES = auto()
    SET_MESH_UNIT = auto()
    SET_ROBOT_FRAME = auto()
    UNPACK_RECORDING = auto()


type HintTexts = Mapping[Hint, str]

COMMAND_LINE_HINTS: HintTexts = {
    Hint.ALIGN_VIEWS: "If each view overlaps the previous one, align them by ICP with --refine.",
    Hint.APPROVE_LABELS: "Approve some in the window, or import them with --approve.",
    Hint.DISCARD_LABELS: "Give --replace to discard the existing labels.",
    Hint.OVERWRITE_LABELS: "Give --replace to overwrite them.",
    Hint.PROVIDE_CALIBRATION: "Put a calibration file beside the scans, or give --intrinsics.",
    Hint.SELECT_CAMERA: "Select the camera with --intrinsics.",
    Hint.SELECT_LAYER: "Select the layer with --task.",
    Hint.SELECT_STORE: "Choose another directory with --project.",
    Hint.SELECT_VOXEL_TASK: "Image sets need --task voxels.",
    Hint.SET_CAD_MESHES: "Give --cad, or set the meshes with `scanmend cell --cad`.",
    Hint.SET_MESH_UNIT: "Give --cad-unit [NAME=]mm, cm, m or in. `scanmend cell --cad-unit` stores it.",
    Hint.SET_ROBOT_FRAME: "Set it with `scanmend cell --robot FILE --robot-unit mm`.",
    Hint.UNPACK_RECORDING: "Unpack it into scans first, with `scanmend unpack`.",
}


class Message(str):
    """A complete message in command-line terms that keeps `text` and `hint`, so that the window can reword the hint."""

    text: str
    hint: Hint | None

    def __new__(cls, text: str, hint: Hint | None = None) -> Self:
        """Create the string of `text`, followed by the command-line wording of `hint`."""
        message = super().__new__(cls, _append_hint(text, hint, COMMAND_LINE_HINTS))
        message.text, message.hint = text, hint
        return message


def render_message(message: str, hint_texts: HintTexts) -> str:
    """Return `message` with its hint worded by `hint_texts`. A plain string has no hint, and is returned unchanged."""
    return _append_hint(message.text, message.hint, hint_texts) if isinstance(message, Message) else message


def join_messages(messages: Sequence[str], separator: str = " ") -> Message:
    """Join the texts of `messages` with `separator`, and keep the first hint among them."""
    hints = (message.hint for message in messages if isinstance(message, Message) and message.hint)
    texts = (message.text if isinstance(message, Message) else message for message in messages)
    return Message(separator.join(texts), next(hints, None))


def _append_hint(text: str, hint: Hint | None, hint_texts: HintTexts) -> str:
    return text if hint is None else f"{text.removesuffix('.')}. {hint_texts[hint]}"
