"""Translate pip's configuration for uv, which does not read it."""

import ast
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.request import url2pathname

_SECTIONS = ("global", "install", ":env:")
"""The sections that apply to `pip install`, in ascending order of precedence."""
_VARIABLES_BY_OPTION = {
    "index-url": ["UV_DEFAULT_INDEX"],
    "trusted-host": ["UV_INSECURE_HOST"],
    "cert": ["SSL_CERT_FILE"],
    "client-cert": ["SSL_CLIENT_CERT"],
    "proxy": ["HTTP_PROXY", "HTTPS_PROXY"],
}


def read_pip_options() -> dict[str, str]:
    """Return the options that `pip install` takes from its configuration files and environment variables."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    return parse_pip_options(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)


def parse_pip_options(listing: str) -> dict[str, str]:
    """Return the effective options in `listing`, the output of `pip config list`."""
    entries = [line.split("=", 1) for line in listing.splitlines()]
    return {
        key.removeprefix(f"{section}."): ast.literal_eval(value)
        for section in _SECTIONS
        for key, value in entries
        if key.startswith(f"{section}.")
    }


def is_index_disabled(options: Mapping[str, str]) -> bool:
    """Return whether pip's `options` forbid the use of any package index."""
    return options.get("no-index", "").lower() in ("1", "y", "yes", "t", "true", "on")


def build_uv_environment(options: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables with which uv searches where pip would, given pip's `options`.

    Unlike command-line arguments, variables do not show an index's credentials to other users.
    """
    # Like pip, uv then considers all indexes together, and trusts the operating system's certificates.
    environment = {"UV_INDEX_STRATEGY": "unsafe-best-match", "UV_SYSTEM_CERTS": "1"}
    for option, variables in _VARIABLES_BY_OPTION.items():
        if value := options.get(option):
            environment |= dict.fromkeys(variables, " ".join(value.split()) if option == "trusted-host" else value)
    for option, variable, separator in (("extra-index-url", "UV_INDEX", " "), ("find-links", "UV_FIND_LINKS", ",")):
        if locations := [location for location in options.get(option, "").split() if not _is_missing(location)]:
            environment[variable] = separator.join(locations)
    if timeout := options.get("timeout") or options.get("default-timeout"):
        environment["UV_HTTP_TIMEOUT"] = str(max(round(float(timeout)), 1))
    if options.get("keyring-provider") in ("import", "subprocess"):
        environment["UV_KEYRING_PROVIDER"] = "subprocess"
    return environment


def _is_missing(location: str) -> bool:
    """Return whether `location` is a local path that does not exist, which pip skips and uv rejects."""
    if location.startswith("file:"):
        return not Path(url2pathname(location, require_scheme=True)).exists()
    return "://" not in location and not Path(location).exists()
