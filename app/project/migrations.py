"""Convert the JSON of earlier label file and settings formats to the current formats."""

from typing import Any

_Json = dict[str, Any]


def migrate_header(header: _Json, version: int) -> _Json:
    """Upgrade the header of a label file whose format `version` is 1 to 3."""
    if version < 2:
        header = header | {"source": None}  # the label file's own name identifies the item
    if version < 3:
        header = {"source_size": None, "pictures": {}, "spare_masks": [], "source_inodes": []} | header
    layers = {name: migrate_metadata(entry, version, header["source_hash"]) for name, entry in header["layers"].items()}
    return header | {"layers": layers, "revision": ""}


def migrate_metadata(stored: _Json, version: int, source_hash: str) -> _Json:
    """Upgrade the metadata of a layer or undo step in a label file of format 1 to 3, which has `source_hash`."""
    if version < 3:
        optional = {"tiles": {}, "cells": 0, "place": None, "made_for": source_hash, "attributes": {}}
        stored = optional | {"dependencies": {}} | stored
    return {"propagated": False, "author": "", "modified": "", "reviewer": "", "reviewed": ""} | stored


def migrate_settings(stored: _Json, version: int) -> _Json:
    """Upgrade settings of format `version`."""
    if version < 4:  # every key was optional, a camera had no distortion coefficients, and there was one work area
        tables: _Json = {"models": {}, "cameras": {}, "units": {}, "colours": {}, "turntables": []}
        stored = tables | {"cad": None, "meshes": {}, "work_area": None} | stored
        work_area = stored.pop("work_area")
        stored["work_areas"] = [] if work_area is None else [work_area]
    return stored
