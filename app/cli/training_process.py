"""Control a training process from outside: by Ctrl+C in a terminal, or through standard input from the window."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from scanmend.app.core.errors import ScanmendError, encode_error

_INPUT_POLL_SECONDS = 0.1
_CHILD_NICENESS = 15


@contextmanager
def stop_on_interrupt() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl+C sets, for a graceful stop. A second Ctrl+C raises `KeyboardInterrupt`."""
    stop_event = threading.Event()

    def handle_interrupt(*_: object) -> None:
        stop_event.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous_handler = signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield stop_event
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@contextmanager
def print_errors_as_json() -> Iterator[None]:
    """Print a `ScanmendError` as a JSON line and re-raise it, so that the window can render its hint."""
    try:
        yield
    except ScanmendError as error:
        print(json.dumps({"error": encode_error(error)}), flush=True)
        raise


def configure_child_process(stop_event: threading.Event) -> None:
    """Run as the window's child process, at low priority and with one core left free for labelling.

    Any byte on standard input sets `stop_event`. End of input means that the window is gone, and ends the process.
    """
    import torch

    torch.set_num_threads(max(torch.get_num_threads() - 1, 1))
    if hasattr(os, "nice"):
        os.nice(_CHILD_NICENESS)
    # On Windows, a blocking read of standard input also blocks the loading of libraries such as scipy's.
    os.set_blocking(sys.stdin.fileno(), False)

    def poll_input() -> None:
        while True:
            with suppress(BlockingIOError):
                if not os.read(sys.stdin.fileno(), 64):
                    os._exit(1)  # Checkpoints are written atomically, so the run can resume.
                stop_event.set()
            time.sleep(_INPUT_POLL_SECONDS)

    threading.Thread(target=poll_input, daemon=True).start()
