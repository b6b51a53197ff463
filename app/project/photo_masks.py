"""Keep each mask of an image set with its image when images are renamed, added, removed or restored."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.layer_types import FOREGROUND


def revalidate_masks(metadata: LayerMetadata, old_content: Fingerprint, new_content: Fingerprint) -> LayerMetadata:
    """Rebind a mask layer to `new_content`, unless an image was modified. Adding or removing images is harmless."""
    has_modified_image = any(
        name in new_content.image_hashes and digest not in new_content.image_hashes.values()
        for name, digest in old_content.image_hashes.items()
    )
    was_current = metadata.tiles and old_content.image_hashes and metadata.source_hash == old_content.hash
    return replace(metadata, source_hash=new_content.hash) if was_current and not has_modified_image else metadata


def rearrange_masks(labels: Labels, images: ImageSet, content: Fingerprint) -> None:
    """Rearrange the stored masks in `labels` for the mosaic of `images`. Masks of absent images become orphaned."""
    metadata = labels.metadata.get(FOREGROUND.name)
    edits = [edit for edit in (*labels.undo_stack, *labels.redo_stack) if edit.layer == FOREGROUND.name]
    layouts = [entry.tiles for entry in (metadata, *(edit.new_metadata for edit in edits)) if entry]
    old_hashes = labels.fingerprint.image_hashes
    # Format 1 has no image hashes. If the set as a whole is unchanged, the images are still in their stored order.
    is_unchanged = labels.fingerprint.hash == content.hash
    if not old_hashes and metadata and is_unchanged and len(metadata.tiles) == len(content.image_hashes):
        old_hashes = dict(zip(metadata.tiles, content.image_hashes.values(), strict=True))
    has_same_images = not old_hashes or old_hashes == content.image_hashes
    if has_same_images and labels.shape == images.shape and all(tiles == images.tiles for tiles in layouts):
        return

    mosaic = labels.values.pop(FOREGROUND.name, None)
    if metadata and mosaic is not None:
        masks = {
            name: mosaic[y : y + height, x : x + width].copy() for name, (x, y, width, height) in metadata.tiles.items()
        }
        new_hashes = {name: content.image_hashes[name] for name in images.tiles}
        labels.values[FOREGROUND.name] = images.assemble_mask_mosaic(
            _assign_masks(masks, old_hashes, new_hashes, labels.orphaned_masks)
        )
        labels.metadata[FOREGROUND.name] = replace(
            revalidate_masks(metadata, labels.fingerprint, content), tiles=images.tiles
        )
    labels.shape = images.shape
    # The indices of these undo steps refer to the old mosaic.
    labels.undo_stack = [edit for edit in labels.undo_stack if edit.layer != FOREGROUND.name]
    labels.redo_stack = [edit for edit in labels.redo_stack if edit.layer != FOREGROUND.name]


def _assign_masks(
    masks: dict[str, np.ndarray],
    old_hashes: Mapping[str, str],
    new_hashes: Mapping[str, str],
    orphaned_masks: dict[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """Return `masks` by new image name, and update `orphaned_masks`. The hashes are by image name."""
    assigned = {
        name: masks.pop(name) for name, digest in new_hashes.items() if name in masks and old_hashes.get(name) == digest
    }
    for name, digest in new_hashes.items():
        if name not in assigned:
            old_name = next((candidate for candidate in masks if old_hashes.get(candidate) == digest), None)
            if old_name is not None:
                assigned[name] = masks.pop(old_name)
            elif key := next((key for key in (digest, name) if key in orphaned_masks), None):
                assigned[name] = orphaned_masks.pop(key)
    for name, mask in masks.items():
        if name in new_hashes and name not in assigned:  # the image was modified
            assigned[name] = mask
        else:
            orphaned_masks[old_hashes.get(name, name)] = mask
    return assigned
