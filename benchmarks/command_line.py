"""Run `scanmend` commands in child processes."""

import subprocess
import sys

SCANMEND_COMMAND = (sys.executable, "-P", "-m", "scanmend.main")


def run_scanmend(*arguments: object) -> str:
    """Run `scanmend` with `arguments`, and return its standard output. Raise `CalledProcessError` if it fails."""
    command = [*SCANMEND_COMMAND, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
