"""The manual's ``sh`` and ``python`` blocks run, and its links and keys are real."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

from surenet.cli import main
from surenet.training.config import Config, Sizes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.fixture
def users_files(tmp_path, monkeypatch, scene, rng):
    monkeypatch.chdir(tmp_path)
    samples = ROOT / "data/samples"
    Image.open(samples / "cell.png").crop((64, 64, 192, 192)).save("cell.png")
    Image.open(samples / "cat.png").crop((64, 64, 192, 192)).save("photo.jpg", quality=95)
    cells = rng.poisson(scene / 4, (3, 2, *scene.shape)).astype("u2")
    tifffile.imwrite("cells.tif", cells, imagej=True, metadata={"axes": "ZCYX", "spacing": 0.5})
    sky = tifffile.imread(samples / "sky.tif")[:128, :128]
    fits.writeto("field.fits", sky)
    fits.writeto("variance.fits", np.full(sky.shape, 2 * (np.median(sky) - 100) + 9))
    for folder, name in ("experiment", "cells.tif"), ("shoot", "photo.jpg"):
        Path(folder).mkdir()
        shutil.copy(name, folder)


@pages_with("sh")
@pytest.mark.usefixtures("users_files")
def test_the_commands_run_and_write_what_they_name(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line, comments=True)
        assert (program, main(words)) == ("surenet", 0), line
        for flag in {"-o", "--report", "--residual"} & set(words):
            assert Path(words[words.index(flag) + 1]).exists(), line


@pages_with("python")
@pytest.mark.filterwarnings("error::surenet.SurenetWarning")
def test_the_python_examples_run_without_a_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_config_key_is_described():
    text = (ROOT / "docs/training.md").read_text("utf-8")
    keys = [*Config.model_fields, *(f"options.{name}" for name in Sizes.model_fields)]
    assert [key for key in keys if f"`{key}`" not in text] == []


def test_the_api_reference_is_that_of_the_docstrings():
    page = runpy.run_path(ROOT / "docs/reference.py")["page"]()
    assert (ROOT / "docs/reference.md").read_text("utf-8") == page, "run docs/reference.py"
