"""OpenEXR images, as renderers and cameras write them."""

from pathlib import Path

import numpy as np

from scanmend.app.core.scan import check_point_count
from scanmend.app.io.scans.grids import RawGrid, squeeze_grid


def read_exr(path: Path) -> RawGrid:
    """Read the XYZ channels of `path`, or else its depth pass, its only channel or its RGB channels."""
    import OpenEXR

    with path.open("rb") as stream:
        if stream.read(4) != b"v/1\x01":
            raise ValueError("the file has no EXR header")
    try:
        with path.open("rb") as stream:  # the library takes only UTF-8 paths
            for part in OpenEXR.File(stream, header_only=True).parts:
                min_corner, max_corner = part.header["dataWindow"]
                check_point_count(int(np.prod(max_corner.astype(np.int64) - min_corner + 1)))
            stream.seek(0)
            file = OpenEXR.File(stream, separate_channels=True)
    except RuntimeError as error:
        raise ValueError(f"the file is truncated or corrupt: {error}") from None
    if not file.parts:
        raise ValueError("the file has no parts, so it is truncated or corrupt")
    channels = {
        f"{part.name() if len(file.parts) > 1 else ''}.{name}".lower().lstrip("."): channel.pixels
        for part in file.parts
        for name, channel in part.channels.items()
    }
    if {"x", "y", "z"} <= channels.keys():
        return RawGrid(np.dstack([channels[name] for name in "xyz"]))
    # A denoiser's guide is blurred across edges, and follows rays through glass and mirrors.
    depth_names = [name for name in channels if (name == "z" or "depth" in name) and "denois" not in name]
    depth_names = depth_names or [name for name in channels if name.endswith(".z") and name[:-1] + "x" not in channels]
    depth_names = [name for name in depth_names if "denois" not in name]
    if len({name.rpartition(".")[0] for name in depth_names}) > 1:
        raise ValueError(f"the file has several depth passes ({', '.join(depth_names[:4])}); save only one")
    if depth_names or (len(channels) == 1 and "denois" not in str([*channels])):
        return RawGrid(channels[max(depth_names or channels, key=lambda name: (name[-1] == "z", name[-1] != "a"))])
    if not {"r", "g", "b"} <= channels.keys():
        raise ValueError(f"none of the channels ({', '.join([*channels][:8])}) is a depth pass")
    return RawGrid(squeeze_grid(np.dstack([channels[name] for name in "rgb"])))
