"""Three-way merge of settings, entry by entry."""

from typing import Any

from scanmend.app.project.settings import Settings

_ABSENT = object()


def merge_settings(ours: Settings, base: Settings, theirs: Settings) -> None:
    """Apply to `ours` the changes from `base` to `theirs`. An entry that both have changed retains our value."""
    theirs = theirs.model_copy(deep=True)
    for name in Settings.model_fields:
        our_value, base_value, their_value = (getattr(settings, name) for settings in (ours, base, theirs))
        if isinstance(our_value, dict):
            if list(their_value.items()) != list(base_value.items()):
                setattr(ours, name, _merge_tables(our_value, base_value, their_value))
        elif isinstance(our_value, list):
            if their_value != base_value:
                setattr(ours, name, list(_merge_tables(*map(dict.fromkeys, (our_value, base_value, their_value)))))
        elif our_value == base_value:
            setattr(ours, name, their_value)


def _merge_tables(ours: dict[str, Any], base: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """Their order applies unless we have reordered the keys, so that a saved class keeps its id."""
    is_reordered = list(ours)[: len(base)] != list(base)
    merged = {}
    for key in ours | theirs if is_reordered else theirs | ours:
        value = (theirs if ours.get(key, _ABSENT) == base.get(key, _ABSENT) else ours).get(key, _ABSENT)
        if value is not _ABSENT:
            merged[key] = value
    return merged
