"""Validate the keys of a stored JSON object, so that no value is dropped or defaulted silently."""

from collections.abc import Collection, Mapping


def check_keys(stored: Mapping[str, object], expected_keys: Collection[str]) -> None:
    """Raise `ValueError` unless `stored` has exactly `expected_keys`."""
    if unknown_keys := stored.keys() - expected_keys:
        raise ValueError(f"the key {min(unknown_keys)!r} is unknown")
    if missing_keys := set(expected_keys) - stored.keys():
        raise ValueError(f"the key {min(missing_keys)!r} is missing")
