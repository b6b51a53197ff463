"""Run the window in a child process, so that a test can kill it or change its environment."""

import subprocess
import sys
from pathlib import Path

from scanmend import Project

_STARTUP_SCRIPT = """
import sys, time
sys.path.insert(0, sys.argv[1])
from scanmend.widgets.main_window.application import create_application
application = create_application()
from driver import Driver
def wait_until(condition, timeout=0):
    while not condition():
        application.processEvents()
        time.sleep(0.001)
driver = Driver(wait_until, sys.argv[2])
"""


def start_window_process(script, project_directory, *arguments, **popen_options):
    """Open `project_directory` and run `script`, which gets a `driver` and has `arguments` as `sys.argv[3:]`."""
    command = [sys.executable, "-c", _STARTUP_SCRIPT + script, Path(__file__).parent, project_directory, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen_options)


def select_baseline_model(project_directory):
    """Store the artefact baseline as the model of `project_directory`, so that the window loads no network."""
    with Project(project_directory) as project:
        project.settings.models["artefacts"] = "components"
        project.save_settings()
