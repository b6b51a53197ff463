import subprocess
import sys

from window_process import select_baseline_model

_SCRIPT = """
import os, sys
from scanmend import Project
from scanmend.widgets.main_window import start_up
from scanmend.widgets.main_window.application import run_window

start_up._MAX_PAUSE_MS = 1_000_000
create_sequence = start_up.StartUpSequence

def exit_after_prediction(window):
    def print_state():
        if window.predictor.get_prediction():
            print(window.workspace.item.name, window.actions_by_name["undo"].isEnabled(), flush=True)
            os._exit(0)

    window.predictor.changed.connect(print_state)
    create_sequence(window)

start_up.StartUpSequence = exit_after_prediction
run_window(lambda: Project(sys.argv[1]))
"""


def test_run_window_predicts_after_first_frame(scan_directory):
    select_baseline_model(scan_directory)
    output = subprocess.check_output([sys.executable, "-c", _SCRIPT, scan_directory], text=True, timeout=120)
    assert output.split() == ["a.png", "False"]
