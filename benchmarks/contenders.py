"""The denoisers that are compared. Each imports its own library, so that its memory is its own.

A contender maps a grey or RGB image on a scale of 0 to 255, and the noise's deviation, to a result.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Contender = Callable[[np.ndarray, float | None], np.ndarray]


def _channel_axis(image: np.ndarray) -> int | None:
    return -1 if image.ndim == 3 else None


def ours(**options: Any) -> Contender:
    def denoise(image: np.ndarray, sigma: float | None) -> np.ndarray:
        import surenet

        axis = _channel_axis(image)
        return surenet.denoise(image, sigma=sigma, channel_axis=axis, device="cpu", **options)

    return denoise


def skimage_wavelet(image: np.ndarray, sigma: float | None) -> np.ndarray:
    """BayesShrink with the wavelet and depth of the decimated methods; its default is worse."""
    from skimage.restoration import denoise_wavelet

    options = {"channel_axis": _channel_axis(image), "convert2ycbcr": image.ndim == 3}
    sigma = sigma and sigma / 255
    return 255 * denoise_wavelet(image / 255, sigma, "sym8", wavelet_levels=4, **options)


def skimage_means(image: np.ndarray, sigma: float | None) -> np.ndarray:
    """The fast mode, with the settings of scikit-image's gallery."""
    from skimage.restoration import denoise_nl_means

    assert sigma
    return denoise_nl_means(
        image, 5, 6, 0.6 * sigma, sigma=sigma, channel_axis=_channel_axis(image)
    )


def opencv_means(image: np.ndarray, sigma: float | None) -> np.ndarray:
    """Its recommended windows. It takes bytes only, so its input is rounded and clipped."""
    import cv2

    assert sigma
    pixels = image.round().clip(0, 255).astype(np.uint8)
    return cv2.fastNlMeansDenoising(pixels, None, sigma, 7, 21)


def bm3d(image: np.ndarray, sigma: float | None) -> np.ndarray:
    """Both stages, with the default profile."""
    import bm3d

    assert sigma
    return 255 * (bm3d.bm3d_rgb if image.ndim == 3 else bm3d.bm3d)(image / 255, sigma / 255)


OURS: dict[str, Contender] = {
    "auto": ours(),
    "best": ours(model="best"),
    "fast": ours(model="fast"),
    "mlp": ours(method="mlp"),
    "bump": ours(method="bump"),
    "bump, dwt": ours(method="bump", transform="dwt"),
    "prior-free, dwt": ours(method="prior-free", transform="dwt"),
    "sparse-em, dwt": ours(method="sparse-em", transform="dwt"),
    "soft, dwt": ours(method="soft", transform="dwt"),
}
PEERS: dict[str, Contender] = {
    "BM3D": bm3d,
    "scikit-image NLM": skimage_means,
    "OpenCV NLM": opencv_means,
    "scikit-image wavelet": skimage_wavelet,
}
