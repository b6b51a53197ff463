"""List the packages. setuptools cannot discover them from `pyproject.toml`, because the root is the package."""

from setuptools import find_packages, setup

subpackages = find_packages(include=["app*", "inference*", "resources", "widgets*"])
# `script_name` keeps this file out of the root package.
setup(script_name="setup.py", packages=["scanmend", *(f"scanmend.{name}" for name in subpackages)])
