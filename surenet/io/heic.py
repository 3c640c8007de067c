"""HEIC and HEIF, through pi-heif."""

from pathlib import Path

import numpy as np
import pi_heif

from surenet.io.failures import MAX_WHOLE_BYTES, check_declared
from surenet.io.image import ImageFile
from surenet.io.photo import cicp, container_boxes, has_video, photo


def read(path: Path) -> ImageFile:
    # The decoder would leave the missing tiles of a cut file blank. Makers add data of their own
    # after the pixels' box, so the check ends there.
    data = path.read_bytes()
    for kind, _ in container_boxes(data, "HEIC"):
        if kind == b"mdat":
            break
    source = pi_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_declared((*source.size, 4), np.dtype(np.uint16), limit=MAX_WHOLE_BYTES)
    info = source.info
    # The decoder turns the pixels upright, so the metadata must not ask for that again.
    pi_heif.set_orientation(info)
    file = photo(path, "HEIC", np.array(source), info["bit_depth"], info)
    if (space := info.get("nclx_profile")) and not file.icc:
        file.cicp = cicp(space["color_primaries"], space["transfer_characteristics"])
    further = {
        "the pictures after the main one": len(source) > 1,
        "the motion photo's video": has_video(data),
        "depth maps": info.get("depth_images"),
        "gain maps and mattes": info.get("aux"),
        "the mark that alpha is premultiplied": source.premultiplied_alpha,
    }
    file.native_names += [name for name, present in further.items() if present]
    return file
