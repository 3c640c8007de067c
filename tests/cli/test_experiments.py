"""Runs on whole folders, and masks."""

import csv
import os
import re
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from surenet.cli import main
from surenet.denoisers import checkpoint

QUICK = ["--method", "soft", "--transform", "dwt", "--sigma", "5"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(["denoise", *words]), *capsys.readouterr())


@pytest.fixture
def save(run, rng):
    def save(*names, scene=100):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(name, rng.normal(scene, 5, (32, 32)).astype("f4"))

    return save


def listing(folder):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


def table(name):
    with open(name, encoding="utf-8-sig", newline="") as stream:
        return {row["input"]: row for row in csv.DictReader(stream)}


def test_subfolders_with_images_are_named_as_skipped(run, save):
    save("plate/a.tif", "plate/well/deep/b.tif", "plate/.hidden/c.tif")
    Path("plate/notes").mkdir()
    status, _, err = run("plate", "-o", "out", *QUICK)
    assert (status, listing("out")) == (0, ["a.tif"])
    skipped, total = err.splitlines()
    assert "well" in skipped and "--recursive" in skipped
    assert total == "surenet: 1 done, 1 skipped, 0 failed"


def test_subfolders_are_mirrored_and_results_never_taken(run, save):
    names = ["a.tif", "w1/a.tif", "w2/deep/a.tif"]
    save(*(f"plate/{name}" for name in names))
    os.symlink("..", "plate/w1/loop")
    for _ in range(2):
        assert run("plate", "-o", "plate/out", "--recursive", "--overwrite", *QUICK)[0] == 0
        assert listing("plate/out") == names
    for _ in range(2):
        assert run("plate", "--recursive", "--overwrite", *QUICK)[2].endswith(
            "3 done, 3 skipped, 0 failed\n"
        )
    assert run("plate", "-o", "again", "--recursive", *QUICK)[0] == 0
    assert listing("again") == names
    assert sorted(os.listdir("again")) == ["a.tif", "w1", "w2"]


def test_two_plates_and_patterns_keep_their_folders(run, save):
    save("p1/w/a.tif", "p2/w/a.tif")
    assert run("p1", "p2", "-o", "out", "--recursive", *QUICK)[0] == 0
    assert run("p*/**/*.tif", "-o", "globbed", "--recursive", *QUICK)[0] == 0
    assert listing("out") == listing("globbed") == ["p1/w/a.tif", "p2/w/a.tif"]


def test_the_table_and_the_page_tell_of_every_file(run, save, rng):
    odd = '=1+1,"ü"<img src=x>.tif'
    save("good.tif", odd)
    save("rough.tif", scene=rng.normal(100, 10, (32, 32)))
    Path("broken.tif").write_text("no")
    Path("old.bmp").touch()
    words = [".", "-o", "out", "--summary", "out/t.csv", "--report", "out/p.html", *QUICK]
    status, _, err = run(*words)
    assert (status, err.splitlines()[-1]) == (1, "surenet: 3 done, 1 skipped, 1 failed")
    rows = table("out/t.csv")
    assert set(rows) == {"good.tif", f"./{odd}", "rough.tif", "broken.tif", "old.bmp"}
    assert (rows["broken.tif"]["status"], rows["old.bmp"]["status"]) == ("failed", "skipped")
    assert float(rows["good.tif"]["rms_before"]) == 5
    page = Path("out/p.html").read_text(encoding="utf-8")
    assert "<img src=x>" not in page and os.getcwd() not in page
    assert re.findall(r"<tr><td>(\w+)", page)[:3] == ["broken", "old", "rough"]
    assert page.count("data:image/png") == 3

    assert "exists" in run(*words, "--skip-existing")[2]
    assert "0 done, 4 skipped" in run(*words, "--skip-existing", "--overwrite")[2]
    assert table("out/t.csv")["rough.tif"]["gain_db"] == rows["rough.tif"]["gain_db"] != ""


@pytest.mark.parametrize("flag", ["--summary", "--report"])
@pytest.mark.parametrize("name", ["in/a.tif", "out/b.tif", "link.csv", "none/t.csv"])
def test_an_overview_replaces_no_image(run, save, flag, name):
    save("in/a.tif", "in/b.tif")
    os.symlink("in/a.tif", "link.csv")
    assert run("in", "-o", "out", flag, name, "--overwrite", *QUICK)[0] == 1
    assert not Path("out").exists()


def test_a_model_is_loaded_once(run, save, monkeypatch):
    save("in/a.tif", "in/b.tif")
    loads, load = [], checkpoint.load
    monkeypatch.setattr(checkpoint, "load", lambda path: loads.append(path) or load(path))
    model = Path(checkpoint.__file__).parents[1] / "weights" / "fast.safetensors"
    assert run("in", "--model", str(model), "--sigma", "5", "--stack", "off")[0] == 0
    assert len(loads) == 1


@pytest.mark.parametrize("mode", ["1", "L", "RGBA"])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_masked_pixels_stay(run, save, mode, suffix):
    save("in/a.tif")
    mask, name = np.tri(32, k=-12, dtype=bool), f"in/mask{suffix}"
    Image.fromarray(mask).convert(mode).save(name)
    assert run("in", "-o", "out", "--mask", name, *QUICK)[0] == 0
    assert listing("out") == ["a.tif"]
    np.testing.assert_array_equal(tifffile.imread("in/a.tif") == tifffile.imread("out/a.tif"), mask)
    assert "out of date" in run("in/a.tif", "-o", "out", "--skip-existing", *QUICK)[2]
    assert run("in/a.tif", "-o", name, "--mask", name, "--overwrite", *QUICK)[0] == 1


def test_a_mask_on_another_grid_is_refused(run, rng):
    nibabel.Nifti1Image(rng.normal(0, 5, (16, 16, 2)), np.eye(4)).to_filename("a.nii")
    nibabel.Nifti1Image(np.zeros((16, 16, 2)), np.diag([1, -1, 1, 1])).to_filename("m.nii")
    assert "orientation" in run("a.nii", "--mask", "m.nii", *QUICK)[2]
