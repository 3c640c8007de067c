"""Make the bundled noisy images from pictures that come with scikit-image. See CREDITS.md."""

from pathlib import Path

import numpy as np
from skimage import color, data, transform

from surenet import io

HERE = Path(__file__).parent


def save(name: str, noisy: np.ndarray, dtype: str = "uint8") -> None:
    path = HERE / name
    path.parent.mkdir(exist_ok=True)
    pixels = noisy.round().clip(0, np.iinfo(dtype).max).astype(dtype)
    io.write(path, pixels, axes="YXS"[: noisy.ndim], overwrite=True)


def main() -> None:
    rng = np.random.default_rng(0)

    def with_noise(clean: np.ndarray, sigma: float) -> np.ndarray:
        return clean + rng.normal(0, sigma, clean.shape)

    save("samples/cell.png", 4 * rng.poisson(data.cell()[240:496, 290:546] / 5))
    cat = transform.rescale(data.chelsea(), 0.85, preserve_range=True, channel_axis=-1)
    save("samples/cat.png", with_noise(cat[:, 40:360], 20))
    sky = 255 * color.rgb2gray(data.hubble_deep_field()[300:556, 400:656])
    save("samples/sky.tif", with_noise(100 + 2 * rng.poisson(sky / 2 + 5), 3), "uint16")

    for name in "astronaut", "coffee", "rocket", "brick", "gravel", "text":
        picture = getattr(data, name)()
        grey = 255 * color.rgb2gray(picture) if picture.ndim == 3 else picture
        top, left = (max(0, (size - 256) // 2) for size in grey.shape)
        # Less contrast keeps the noise clear of the type's limits.
        save(
            f"train/{name}.png",
            with_noise(30 + 0.75 * grey[top : top + 256, left : left + 256], 10),
        )


if __name__ == "__main__":
    main()
