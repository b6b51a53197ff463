"""The window's wording of hint codes: menu entries in place of command-line options."""

from scanmend.app.core.hints import Hint, HintTexts, render_message

WINDOW_HINTS: HintTexts = {
    Hint.ALIGN_VIEWS: "If each view overlaps the previous one, tick “Align them by ICP”.",
    Hint.APPROVE_LABELS: "Correct a few, and press Enter on each.",
    Hint.DISCARD_LABELS: "Import with “Replace” ticked to discard the existing labels.",
    Hint.OVERWRITE_LABELS: "Those labels stay unless they are cleared or replaced.",
    Hint.PROVIDE_CALIBRATION: "Put a calibration file beside the scans, or choose Scan > Camera and unit.",
    Hint.SELECT_CAMERA: "Select the camera in Scan > Camera and unit.",
    Hint.SELECT_LAYER: "Select the layer in the import dialog.",
    Hint.SELECT_STORE: "Copy the folder to a writable location.",
    Hint.SELECT_VOXEL_TASK: "Open an image set to reconstruct its voxels.",
    Hint.SET_CAD_MESHES: "Choose Workcell > CAD meshes.",
    Hint.SET_MESH_UNIT: "Choose its unit in Workcell > Mesh settings.",
    Hint.SET_ROBOT_FRAME: "Choose Workcell > Camera-to-robot matrix.",
    Hint.UNPACK_RECORDING: "Unpack it into scans first, with File > Unpack a recording.",
}


def format_for_window(message: str) -> str:
    """Return `message` with its hint in the window's terms. Call it before a Qt signal, which drops the hint code."""
    return render_message(message, WINDOW_HINTS)
