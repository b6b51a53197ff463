"""Read the data and content fingerprints of a project's items."""

from dataclasses import replace
from functools import cache, partial

from scanmend.app.core.camera import Camera
from scanmend.app.core.fingerprint import Fingerprint
from scanmend.app.core.image_set import ImageSet
from scanmend.app.core.labels import Labels
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud
from scanmend.app.core.scan import Scan
from scanmend.app.io.image_sets.reader import read_image_set
from scanmend.app.io.items import Item
from scanmend.app.io.scans.registry import CLOUD_READERS, read_scan
from scanmend.app.project.cloud_migration import find_image_shape, migrate_projected_labels
from scanmend.app.project.inputs import ReadOptions
from scanmend.app.project.project_base import ProjectBase
from scanmend.app.project.settings import DEFAULT_ITEM_KEY
from scanmend.app.utils.parallel import try_read

MAX_PHOTO_SIZE = 1024
"""The working size in pixels, at which the masks of an image set are stored."""


class ProjectReader(ProjectBase):
    """Reads items with the project's options and settings, and without their labels."""

    def read(self, item: Item) -> ScanOrCloud:
        """Read the file `item`: a `Scan`, or a `PointCloud` if it has no pixel grid."""
        options = self._get_read_options(item)
        scan = read_scan(item.path, intrinsics=options.intrinsics, depth_scale=options.depth_scale)
        return replace(scan, path=item.path)

    def read_scan(self, item: Item, purpose: str) -> Scan:
        """Read `item`, and reject it if it has no pixel grid. `purpose` is the subject of that message."""
        data = self.read(item)
        if isinstance(data, PointCloud):
            data.require_camera(purpose)
        return data

    def migrate_cloud_labels(self, item: Item, labels: Labels, data: object = None) -> Labels:
        """Return stored `labels`, moved to the points if `item` is a cloud that an earlier version projected.

        `data` is the result of `read`, if the caller has it.
        """
        shape = find_image_shape(labels)
        if shape is None or item.is_image_set or item.path.suffix.lower() not in CLOUD_READERS:
            return labels
        options = self._get_read_options(item)
        if data is None:
            read_data = cache(partial(try_read, self.read, item))
            files = [item.path, *options.list_calibration_files(item.path, shape)]
            if self._storage.index.cache.get_value(
                files, lambda: isinstance(read_data(), PointCloud), (options, "cloud")
            ):
                data = read_data()
        return migrate_projected_labels(labels, data, options.intrinsics) if isinstance(data, PointCloud) else labels

    def read_uncorrected_set(self, item: Item, max_size: int = MAX_PHOTO_SIZE) -> ImageSet:
        """Read the image set `item` at up to `max_size` pixels a side, without the masks in its labels."""
        image_set = read_image_set(*item.selected_paths or [item.path], max_size=max_size)
        turntables = self.get_settings(item).turntables
        return image_set.but(turntable=self.turntable or bool(turntables and self.get_item_key(item) in turntables))

    def get_fingerprint(self, item: Item) -> Fingerprint:
        """Return the present content fingerprint of `item`."""
        content = self._storage.index.get_fingerprint(item)
        record = self._storage.index.find_record(item) if item.is_image_set else None
        if record and record.fingerprint and record.fingerprint.is_equivalent(content):
            return replace(content, hash=record.fingerprint.hash)  # a rename can reorder the images
        return content

    def _get_read_options(self, item: Item) -> ReadOptions:
        settings = self.get_settings(item)
        key = self.get_item_key(item) if settings.item_keys else DEFAULT_ITEM_KEY
        camera = settings.cameras.get(key, settings.cameras.get(DEFAULT_ITEM_KEY))
        unit = settings.units.get(key, settings.units.get(DEFAULT_ITEM_KEY))
        return ReadOptions(
            intrinsics=self.intrinsics or (Camera.from_parameters(camera) if camera else None),
            depth_scale=unit if self.depth_scale is None else self.depth_scale,
        )
