"""Preferences that persist between runs, in window.ini in the user's configuration directory."""

import json
from pathlib import Path
from typing import Any

import platformdirs
from PySide6.QtCore import QSettings

_MAX_STORED_PROJECTS = 50


def open_settings() -> QSettings:
    """Open window.ini."""
    return QSettings(str(Path(platformdirs.user_config_dir("scanmend")) / "window.ini"), QSettings.Format.IniFormat)


def load_preference(key: str) -> dict[str, Any]:
    """Return the JSON object that is stored under `key`, or an empty dict."""
    return json.loads(str(open_settings().value(key, "{}")))


def save_preference(key: str, value: dict[str, Any]) -> None:
    """Store `value` as JSON under `key`."""
    open_settings().setValue(key, json.dumps(value))


def list_recent_projects() -> list[str]:
    """Return the directories of the stored projects, most recent first."""
    return list(reversed(load_preference("projects")))


def load_project_state(project_directory: Path) -> dict[str, Any]:
    """Return the stored view state of `project_directory`, or an empty dict."""
    return load_preference("projects").get(str(project_directory), {})


def save_project_state(project_directory: Path, state: dict[str, Any]) -> None:
    """Store the view `state` of `project_directory`, and make it the most recent project."""
    other_projects = [
        (path, stored_state)
        for path, stored_state in load_preference("projects").items()
        if path != str(project_directory)
    ]
    save_preference("projects", dict([*other_projects[1 - _MAX_STORED_PROJECTS :], (str(project_directory), state)]))
