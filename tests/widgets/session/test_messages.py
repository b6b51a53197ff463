import pytest

from scanmend import ScanmendError
from scanmend.app.core.hints import Hint
from scanmend.widgets.session.messages import format_for_window


@pytest.mark.parametrize("hint", Hint)
def test_format_for_window_names_no_option_or_command(hint):
    message = format_for_window(ScanmendError("Invalid input.", hint=hint).message)
    assert message.startswith("Invalid input. ") and "--" not in message and "`scanmend" not in message


def test_failed_job_shows_menu_entry(create_driver, scan_directory):
    def require_meshes(_progress_callback):
        raise ScanmendError("No meshes.", hint=Hint.SET_CAD_MESHES)

    driver = create_driver(scan_directory)
    driver.window.workspace.jobs.start_job("Fitting", require_meshes, print)
    driver.wait_until_idle()
    assert driver.message == "No meshes. Choose Workcell > CAD meshes."
