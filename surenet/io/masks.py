"""Files that say which pixels of another image are to stay unchanged."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surenet.errors import InputError
from surenet.io.failures import ONE_BIT, reading
from surenet.io.formats import PathLike, format_of
from surenet.io.image import Image, ImageFile
from surenet.io.reader import read


@dataclass(frozen=True)
class MaskFile:
    """It is not zero where pixels stay. It has one mask for all images of a file, or one each."""

    path: Path
    images: list[Image]

    @classmethod
    def read(cls, path: PathLike) -> "MaskFile":
        path = Path(path)
        try:
            return cls(path, read(path).images)
        except InputError as error:
            if not str(error).endswith(ONE_BIT):
                raise
        with reading(path, "mask"):
            return cls(path, [Image(_bits(path))])

    def for_images(self, file: ImageFile) -> list[Any]:
        if len(self.images) not in (1, len(file.images)):
            raise InputError(
                f"{self.path}: it holds {len(self.images)} masks, for {len(file.images)} images; "
                "save the one that fits alone"
            )
        masks = []
        for at, image in enumerate(file.images):
            mask = self.images[at % len(self.images)]
            places: Any = [each.calibration.get("affine") for each in (mask, image)]
            # Converters flip axes, so a mask of the right shape may lie the other way round.
            if all(places) and not np.allclose(places[0], places[1], atol=0.01):
                raise InputError(
                    f"{self.path}: its position or orientation is not the image's; "
                    "resample it to the image's grid"
                )
            if (axis := (mask.axes or "").find("S")) < 0:
                masks.append(mask.data)
            else:  # A painted mask counts wherever it is neither black nor transparent.
                samples = np.moveaxis(np.asarray(mask.data), axis, 0) != 0
                has_alpha = len(samples) in (2, 4)
                masks.append(samples[:-1].any(0) & samples[-1] if has_alpha else samples.any(0))
        return masks


def _bits(path: Path) -> np.ndarray:
    """A 1-bit image, which the readers refuse because it has no noise."""
    import imagecodecs
    import tifffile

    readers: dict[str, Any] = {"NPY": np.load, "TIFF": tifffile.imread, "PNG": imagecodecs.imread}
    if not (reader := readers.get(format_of(path).name)):
        raise InputError("save this mask as a TIFF or a PNG")
    bits = reader(path)
    return bits[..., :3].any(-1) if format_of(path).name == "PNG" and bits.ndim == 3 else bits != 0
