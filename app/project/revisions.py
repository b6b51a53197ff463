"""Revision ids and ancestries, from which two versions of a layer are merged three-way without their base.

A revision id is the digest of the layer's content, followed by a hash of its parents. An ancestry lists the ids of all
revisions that a version derives from, parents before children, and ends with the version's own id.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.project.label_header import encode_content_metadata

type Ancestry = Sequence[str]

_DIGEST_LENGTH = 16
DELETED_DIGEST = "0" * _DIGEST_LENGTH


def compute_digest(values: np.ndarray | None, metadata: LayerMetadata | None) -> str:
    """Return the hash of a layer's pixels, instances and status, or `DELETED_DIGEST` if it is absent."""
    if values is None or metadata is None:
        return DELETED_DIGEST
    # The round trip converts all keys to strings, so that they sort as they do after the layer is read back.
    description = json.loads(json.dumps([values.shape, encode_content_metadata(metadata)]))
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()[:_DIGEST_LENGTH]


def get_digest(revision_id: str) -> str:
    """Return the content digest in `revision_id`."""
    return revision_id[:_DIGEST_LENGTH]


def extend_ancestry(digest: str, *parents: Ancestry) -> list[str]:
    """Return the ancestry of a new revision with the content `digest`, which derives from all `parents`."""
    parent_hash = hashlib.sha256(" ".join(parent[-1] for parent in parents if parent).encode()).hexdigest()[:8]
    return [*dict.fromkeys(revision_id for parent in parents for revision_id in parent), digest + parent_hash]


def derive_ancestry(digests: Iterable[str]) -> list[str]:
    """Return an ancestry for a sequence of content `digests`. Its ids do not change if the oldest are removed."""
    counts, ancestry = Counter[str](), []
    for digest in digests:
        counts[digest] += 1
        ancestry.append(f"{digest}{counts[digest]:08x}")
    return ancestry


def truncate_ancestry(ancestry: Ancestry, digest: str) -> Ancestry:
    """Return `ancestry` up to its last revision with the content `digest`, or nothing if it has none."""
    return ancestry[
        : max((index + 1 for index, entry in enumerate(ancestry) if get_digest(entry) == digest), default=0)
    ]


def is_superseded(ancestry: Ancestry, other: Ancestry) -> bool:
    """Return whether the version with `ancestry` has no change that the version with `other` lacks.

    If each of two versions is superseded by the other, they have the same content. If neither is, they conflict.
    """
    is_ancestor, is_descendant = ancestry[-1] in other, other[-1] in ancestry
    if is_ancestor != is_descendant:
        return is_ancestor
    if get_digest(ancestry[-1]) == get_digest(other[-1]):
        return True
    return _has_reached(other, ancestry) and not _has_reached(ancestry, other)


def _has_reached(ancestry: Ancestry, other: Ancestry) -> bool:
    """Return whether `ancestry` had the present content of `other` at their merge base, or at any time since."""
    other_ids = set(other)
    base_index = max((index for index, entry in enumerate(ancestry) if entry in other_ids), default=0)
    return get_digest(other[-1]) in map(get_digest, ancestry[base_index:])
