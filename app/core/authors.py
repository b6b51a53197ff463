"""The author name and the timestamps that layers, notes, snapshots and locks record."""

import getpass
import json
import os
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import platformdirs

from scanmend.app.core.errors import wrap_read_errors
from scanmend.app.core.format_version import check_version

USER_FILE_VERSION = 1


def get_author() -> str:
    """Return the value of `SCANMEND_AUTHOR`, else the name that `set_author` stored, else the login name."""
    return os.environ.get("SCANMEND_AUTHOR") or read_preferred_author(get_user_file()) or getpass.getuser()


def get_user_file() -> Path:
    """Return the path of the JSON file with the user's preferred author name."""
    return Path(platformdirs.user_config_dir("scanmend")) / "user.json"


@cache
def read_preferred_author(path: Path) -> str:
    """Return the author name in the user file `path`, or an empty string if the file does not exist."""
    if not path.exists():
        return ""
    with wrap_read_errors(path):
        stored = json.loads(path.read_bytes())
        check_version(path, stored["version"], USER_FILE_VERSION)
        return str(stored["author"])


def get_timestamp() -> str:
    """Return the current UTC time in ISO 8601 with milliseconds. Such strings sort chronologically."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")
