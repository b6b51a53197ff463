"""The JSON header of a label file. The stored keys are string literals, independent of the Python field names."""

from dataclasses import dataclass
from typing import Any

from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.project.stored_keys import check_keys


@dataclass(frozen=True)
class Header:
    """The description of a label file, without its pixels."""

    source_name: str | None
    """The item's path relative to the store's root directory. Format 1 omits it."""
    fingerprint: Fingerprint
    shape: tuple[int, ...]
    metadata: dict[str, LayerMetadata | None]
    """By layer. None marks a deleted layer. From format 4, a file has exactly one layer."""
    orphaned_mask_keys: list[str]
    revision: str = ""
    """The id of the layer's revision. Formats 1 to 3 omit it."""


def encode_header(header: Header) -> dict[str, Any]:
    """Return the JSON of `header`."""
    return {
        "source": header.source_name,
        **encode_fingerprint(header.fingerprint),
        "spare_masks": header.orphaned_mask_keys,
        "shape": header.shape,
        "layers": {layer: entry and encode_metadata(entry) for layer, entry in header.metadata.items()},
        "revision": header.revision,
    }


def decode_header(stored: dict[str, Any]) -> Header:
    """Convert a `stored` JSON header of the current format, or raise `ValueError` if its keys differ."""
    check_keys(stored, _HEADER_KEYS)
    return Header(
        source_name=stored["source"],
        fingerprint=decode_fingerprint(stored),
        shape=tuple(stored["shape"]),
        metadata={layer: entry and decode_metadata(entry) for layer, entry in stored["layers"].items()},
        orphaned_mask_keys=stored["spare_masks"],
        revision=stored["revision"],
    )


def encode_fingerprint(content: Fingerprint) -> dict[str, Any]:
    """Return the header keys that store `content`."""
    return {
        "source_hash": content.hash,
        "source_size": content.size,
        "pictures": dict(content.image_hashes),
        "source_inodes": list(content.inodes),
    }


def decode_fingerprint(stored: dict[str, Any]) -> Fingerprint:
    """Return the fingerprint in the `stored` header keys."""
    return Fingerprint(stored["source_hash"], stored["source_size"], stored["pictures"], tuple(stored["source_inodes"]))


def encode_content_metadata(metadata: LayerMetadata) -> dict[str, Any]:
    """Return the JSON of those fields of `metadata` that are part of a layer's content, unlike authors and inputs."""
    return {
        "origin": metadata.origin,
        "status": metadata.status,
        "model": metadata.model,
        "classes": dict(metadata.classes),
        "boxes": dict(metadata.boxes),
        "tiles": dict(metadata.tiles),
        "cells": metadata.resolution,
        "place": metadata.grid_bounds,
        "attributes": dict(metadata.attributes),
        "propagated": metadata.is_propagated,
    }


def encode_metadata(metadata: LayerMetadata) -> dict[str, Any]:
    """Return the JSON of `metadata`."""
    return {
        **encode_content_metadata(metadata),
        "made_for": metadata.source_hash,
        "dependencies": dict(metadata.dependencies),
        "author": metadata.author,
        "modified": metadata.modified_at,
        "reviewer": metadata.reviewer,
        "reviewed": metadata.reviewed_at,
    }


def decode_metadata(stored: dict[str, Any]) -> LayerMetadata:
    """Convert `stored` layer metadata of the current format, or raise `ValueError` if its keys differ."""
    check_keys(stored, _METADATA_KEYS)
    return LayerMetadata(
        origin=stored["origin"],
        status=stored["status"],
        model=stored["model"],
        classes={int(instance_id): name for instance_id, name in stored["classes"].items()},
        boxes={int(instance_id): tuple(box) for instance_id, box in stored["boxes"].items()},
        tiles={name: tuple(box) for name, box in stored["tiles"].items()},
        resolution=stored["cells"],
        grid_bounds=tuple(stored["place"]) if stored["place"] else None,
        source_hash=stored["made_for"],
        attributes={int(instance_id): values for instance_id, values in stored["attributes"].items()},
        dependencies=stored["dependencies"],
        is_propagated=stored["propagated"],
        author=stored["author"],
        modified_at=stored["modified"],
        reviewer=stored["reviewer"],
        reviewed_at=stored["reviewed"],
    )


_HEADER_KEYS = frozenset(encode_header(Header(None, Fingerprint(), (), {}, [])))
_METADATA_KEYS = frozenset(encode_metadata(LayerMetadata("drawn")))
