"""The shipped networks, and the list of the images that they learnt from."""

import hashlib
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import surenet


@pytest.mark.parametrize("name", ["gray", "fast"])
def test_a_sigma_that_is_a_tenth_low_costs_a_smooth_scene_little(name, rng):
    rows, columns = np.mgrid[:128, :128]
    clean = 100 + 40 * np.sin(columns / 30) * np.cos(rows / 40)
    noisy = rng.normal(clean, 25)
    low, right = (
        np.std(surenet.denoise(noisy, sigma=sigma, model=[name]) - clean) for sigma in (22.5, 25)
    )
    assert low < 1.15 * right
    assert low < np.std(ndimage.gaussian_filter(noisy, 2) - clean)


def test_images_are_gathered_by_their_use_and_only_if_their_hashes_agree(tmp_path):
    gather = runpy.run_path(Path(__file__).parents[2] / "configs/gather.py")["gather"]
    lines = ["file\tuse\tsha256"]
    for name, use in ("a.png", "training"), ("b.png", "validation"):
        (tmp_path / name).write_text(name)
        lines.append(f"{name}\t{use}\t{hashlib.sha256(name.encode()).hexdigest()}")
    (manifest := tmp_path / "images.tsv").write_text("\n".join(lines))
    gather(tmp_path, tmp_path / "out", manifest)
    copies = {path.parent.name: path.read_text() for path in tmp_path.glob("out/*/*")}
    assert copies == {"training": "a.png", "validation": "b.png"}
    (tmp_path / "b.png").write_text("another")
    with pytest.raises(SystemExit, match="hash differs"):
        gather(tmp_path, tmp_path / "out", manifest)
