"""What the HTML page shows."""

import base64
import re

import imagecodecs
import numpy as np
import pytest
import tifffile

import surenet


def page_for(folder, pixels, **options):
    tifffile.imwrite(folder / "in.tif", pixels.astype("f4"))
    page = folder / "page.html"
    surenet.denoise_file(
        folder / "in.tif", folder / "out.tif", report=page, model="fast", **options
    )
    return page.read_text("utf-8")


def picture(page, name):
    encoded = re.search(rf'alt="{name}" src="data:image/png;base64,([^"]*)"', page)[1]
    return imagecodecs.png_decode(base64.b64decode(encoded))


@pytest.mark.parametrize("mosaic", ["none", "RGGB"])
def test_the_error_is_pictured_and_is_larger_where_there_is_detail(tmp_path, rng, mosaic):
    clean = np.zeros((96, 96))
    clean[:, 48:] = np.kron(rng.uniform(-100, 100, (24, 12)), np.ones((4, 4)))
    errors = picture(
        page_for(tmp_path, rng.normal(clean, 10), sigma=10, mosaic=mosaic), "error map"
    )
    assert errors.shape == clean.shape
    assert errors[:, 56:].mean() > 2 * errors[:, :32].mean()


def test_the_page_names_no_path(tmp_path, scene, rng):
    tifffile.imwrite(tmp_path / "secret.tif", np.full(scene.shape, 2, "f4"))
    noise = f"poisson-gaussian:gain={tmp_path / 'secret.tif'}"
    page = page_for(tmp_path, 2 * rng.poisson(scene / 2), noise=noise)
    assert "gain=map" in page
    assert "secret" not in page
