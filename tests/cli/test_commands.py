"""The commands, on files."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import imagecodecs
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

import surenet
from surenet.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return command


@pytest.fixture
def noisy(run, scene, rng):
    pixels = (40 + 0.6 * scene + rng.normal(0, 12, scene.shape)).round().astype("u1")
    Image.fromarray(pixels).save("in.png")
    return pixels


def test_the_result_goes_beside_the_input(run, noisy):
    status, out, err = run("denoise", "in.png")
    assert (status, err) == (0, "")
    assert out.startswith("in_denoised.png: gaussian noise")
    np.testing.assert_array_equal(Image.open("in_denoised.png"), surenet.denoise(noisy).round())


def test_sixteen_bit_colour_stays_sixteen_bit(run, rng):
    imagecodecs.imwrite("in.png", rng.normal(30_000, 500, (48, 48, 3)).astype("u2"))
    assert run("denoise", "in.png", "-o", "out.png")[0] == 0
    result = imagecodecs.imread("out.png")
    assert result.dtype == np.uint16
    assert np.abs(result - 30_000.0).mean() < 80


def test_eight_bits_are_limited_and_never_wrapped(run, rng):
    clean = np.repeat([0, 255], 32) * np.ones((64, 1))
    Image.fromarray((clean + rng.normal(0, 20, clean.shape)).clip(0, 255).astype("u1")).save(
        "in.png"
    )
    assert run("denoise", "in.png", "-o", "out.png")[0] == 0
    assert np.abs(Image.open("out.png") - clean).max() < 80


def test_few_counts_become_floats_or_are_refused(run, rng):
    counts = rng.poisson(0.5, (64, 64)).astype("u1")
    tifffile.imwrite("in.tif", counts)
    assert run("denoise", "in.tif", "-o", "out.tif")[0] == 0
    assert tifffile.imread("out.tif").mean() == pytest.approx(counts.mean(), rel=0.01)
    assert "write a .tif" in run("denoise", "in.tif", "-o", "out.png")[2]
    run("denoise", "in.tif", "-o", "kept.tif", "--dtype", "uint8")
    assert tifffile.imread("kept.tif").dtype == np.uint8


def test_three_grey_planes_are_a_stack(run, noisy):
    stack = np.stack([noisy, noisy.T, noisy[::-1]])
    tifffile.imwrite("in.tif", stack, photometric="minisblack")
    run("denoise", "in.tif", "-o", "out.tif")
    np.testing.assert_array_equal(
        tifffile.imread("out.tif"), surenet.denoise(stack, axes="ZYX").round()
    )


def test_a_variance_map_from_a_file_and_the_residual(run, scene, rng):
    variance = np.linspace(1, 400, 64) * np.ones((64, 1))
    pixels = (scene + rng.normal(0, variance**0.5)).astype("f4")
    fits.writeto("in.fits", pixels)
    fits.writeto("var.fits", variance)
    words = [
        "--noise",
        "variance-map:file=var.fits",
        "--residual",
        "rest.fits",
        "--report",
        "r.html",
    ]
    assert run("denoise", "in.fits", "-o", "out.fits", *words)[0] == 0
    expected = surenet.denoise(pixels, noise=surenet.noise.VarianceMap(variance))
    np.testing.assert_allclose(fits.getdata("out.fits"), expected, atol=1e-3)
    np.testing.assert_allclose(fits.getdata("rest.fits"), pixels - expected, atol=1e-3)


def test_what_inspect_finds_serves_as_noise(run, photo, rng):
    tifffile.imwrite("in.tif", (100 + 3 * rng.poisson(photo)).astype("u2"))
    _, out, _ = run("inspect", "in.tif", "-o", "noise.json")
    text = next(line.split()[1] for line in out.splitlines() if line.startswith("noise:"))
    assert surenet.noise.parse(text).gain == pytest.approx(3, rel=0.06)
    for name, noise in ("a.tif", text), ("b.tif", "noise.json"):
        _, out, _ = run("denoise", "in.tif", "-o", name, "--noise", noise, "--json")
        assert json.loads(out)["noise"] == text


def test_a_batch_goes_on_past_a_bad_file_and_resumes(run, noisy, tmp_path):
    folder = tmp_path / "raw"
    folder.mkdir()
    for name in "IMG 01.TIF", "Zellkern ü.Tiff":
        tifffile.imwrite(folder / name, noisy)
    for name in "notes.txt", "._a.png":
        (folder / name).write_text("not an image")
    (folder / "cut.png").write_bytes((tmp_path / "in.png").read_bytes()[:500])
    status, _, err = run("denoise", "raw", "-o", "done")
    assert status == 1
    assert err.splitlines()[1:] == ["surenet: 2 done, 0 skipped, 1 failed"]
    assert "cut.png" in err
    assert sorted(p.name for p in (tmp_path / "done").iterdir()) == [
        "IMG 01.TIF",
        "Zellkern ü.Tiff",
    ]
    (tmp_path / "done/IMG 01.TIF").unlink()
    status, out, _ = run("denoise", "raw/*.T*", "-o", "done", "--skip-existing")
    assert (status, len(out.splitlines())) == (0, 1)


def test_a_second_run_does_not_denoise_its_own_results(run, noisy, tmp_path):
    run("denoise", ".")
    assert run("denoise", ".", "--overwrite")[0] == 0
    assert sorted(p.name for p in tmp_path.iterdir()) == ["in.png", "in_denoised.png"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("denoise gone.png", "gone.png"),
        ("denoise in.png -o in.png", "--overwrite"),
        ("denoise in.png -o other/in.png", "--overwrite"),
        ("denoise in.png other/in.png -o both", "separately"),
        ("denoise in.png other/in.png -o one.png", "folder"),
        ("denoise in.png -o nowhere/out.png", "no folder"),
        ("denoise in.png -o out.webp", "only read"),
        ("denoise in.png --report in.png --overwrite", "already the input"),
        ("denoise in.png --residual rest.png", "float32"),
        ("denoise in.png --sigma -3", "sigma"),
        ("denoise in.png --method magic", "magic"),
        ("denoise in.png --dtype int4", "--dtype"),
        ("denoise in.png --noise gone.json", "gone.json"),
        ("denoise in.png --model in.png", "checkpoint"),
        ("denoise in.png --axes ZYX", "in.png"),
        ("inspect in.png --noise pink", "pink"),
        ("evaluate other", "--sigma"),
        ("train gone.toml", "gone.toml"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_nothing(run, noisy, tmp_path, words, cause):
    (tmp_path / "other").mkdir()
    Image.fromarray(noisy.T).save("other/in.png")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = files()
    status, out, err = run(*words.split())
    assert status != 0
    assert (out, len(err.splitlines())) == ("", 1)
    assert cause in err
    assert files() == before


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_run_leaves_nothing(run, noisy, tmp_path, monkeypatch, fault):
    from surenet.io.sink import Sink

    store = Sink.__setitem__

    def fail_midway(self, key, block):
        store(self, key, block)
        raise fault

    monkeypatch.setattr(Sink, "__setitem__", fail_midway)
    status, _, err = run("denoise", "in.png", "-o", "out.tif", "--tile", 32, "--report", "r.html")
    assert (status > 0, len(err.splitlines())) == (True, 1)
    assert [path.name for path in tmp_path.iterdir()] == ["in.png"]


def test_the_page_is_self_contained_and_names_stay_text(run, noisy):
    markup = "<img src=x onerror=alert(1)>"
    metadata = {"axes": "CYX", "Channel": {"Name": ["R&D $body", "b"]}}
    tifffile.imwrite(f"{markup}.ome.tif", np.stack([noisy, noisy.T]), metadata=metadata)
    assert run("denoise", f"{markup}.ome.tif", "--report", "page.html")[0] == 0
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    with open("page.html", encoding="utf-8") as page:
        parser.feed(page.read())
    links = [value for _, found in tags for key, value in found.items() if key in ("src", "href")]
    assert {link[:15] for link in links} == {"data:image/png;"}
    pictures = [found["alt"] for tag, found in tags if tag == "img"]
    assert pictures == ["after", "before", "residual", "error map"] * 2
    assert sum(tag == "svg" for tag, _ in tags) == 12
    assert f"{markup}.ome.tif" in texts
    assert "R&D $body" in "".join(texts)


def test_evaluate_agrees_with_scikit_image(run, noisy, scene, tmp_path):
    clean = (40 + 0.6 * scene).round().astype("u1")
    for name, pixels in ("noisy", noisy), ("reference", clean):
        (tmp_path / name).mkdir()
        Image.fromarray(pixels).save(f"{name}/a.png")
    mean = json.loads(run("evaluate", ".", "--json")[1])["mean"]
    expected = peak_signal_noise_ratio(clean, surenet.denoise(noisy), data_range=255)
    assert mean["psnr"] == pytest.approx(expected, abs=1e-3)
    mean = json.loads(run("evaluate", "reference", "--sigma", 10, "--json")[1])["mean"]
    assert mean["input_psnr"] == pytest.approx(20 * np.log10(255 / 10), abs=0.3)
    assert mean["psnr"] > mean["input_psnr"] + 2


def test_help_does_not_import_torch_and_denoising_not_torchvision(noisy):
    for words, absent in (["--help"], "torch"), (["denoise", "in.png"], "torchvision"):
        command = [sys.executable, "-X", "importtime", "-m", "surenet", *words]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        imported = {line.split("|")[-1].strip() for line in log.splitlines()}
        assert "surenet.cli" in imported
        assert absent not in imported


def test_a_pattern_that_the_shell_expands_resumes(run, noisy, tmp_path):
    run("denoise", "in.png")
    Image.fromarray(noisy).save("next.png")
    assert run("denoise", *sorted(tmp_path.glob("*.png")), "--skip-existing")[0] == 0
    assert len(list(tmp_path.glob("*_denoised.png"))) == 2
    assert "always be skipped" in run("denoise", ".", "-o", ".", "--skip-existing")[2]


def test_given_axes_label_a_converted_file(run, rng):
    np.save("in.npy", rng.normal(0, 1, (5, 2, 32, 32)).astype("f4"))
    for name in "a.ome.tif", "b.ome.zarr", "c.fits":
        assert run("denoise", "in.npy", "--axes", "TCYX", "--model", "fast", "-o", name)[0] == 0
        assert run("denoise", name, "--axes", "CZYX", "--model", "fast")[0] == 0
    for name in "a.ome.tif", "a_denoised.ome.tif":
        with tifffile.TiffFile(name) as tiff:
            assert tiff.series[0].axes == "TCYX"


@pytest.mark.parametrize("missing", ["-9999", "-3.4028234663852886e+38"])
def test_a_geotiff_keeps_its_holes(run, noisy, missing):
    pixels = noisy.astype("f4")
    pixels[20:30, 20:30] = float(missing)
    tifffile.imwrite("in.tif", pixels, extratags=[(42113, "s", 0, missing, True)])
    assert run("denoise", "in.tif", "-o", "out.tif")[0] == 0
    hole = pixels < -1000
    expected = surenet.denoise(pixels, mask=hole)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), expected)
    np.testing.assert_array_equal(expected[hole], pixels[hole])


@pytest.mark.parametrize(("name", "value"), [("VAR", 144), ("ERR", 12), ("IVAR", 1 / 144)])
def test_a_fits_error_plane_serves_as_the_variance(run, noisy, name, value):
    planes = {"SCI": noisy.astype("f4"), name: np.full(noisy.shape, value, "f4")}
    hdus = [fits.ImageHDU(plane, name=key) for key, plane in planes.items()]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto("in.fits")
    out = run("denoise", "in.fits", "--noise", "variance-map:file=in.fits", "--json")[1]
    assert json.loads(out)["mse_before"] == pytest.approx(144)
