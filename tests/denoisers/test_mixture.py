"""The mixture: its parts against closed forms, and its results on scenes that no network knows."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage import data

import surenet
from surenet.denoisers.candidates import Input, Mean, binned
from surenet.denoisers.fourier import Fourier
from surenet.denoisers.frame import Frame, prepare
from surenet.denoisers.function import FunctionDenoiser
from surenet.denoisers.mixture import BANDS, Mixture
from surenet.noise import Correlated, Gaussian, PerChannel, Poisson
from surenet.simulation import NOISES, Dice
from surenet.transforms import starlet, to_opponent

# Some scenes have a grain of their own that is stronger than the noise that is stated here.
pytestmark = pytest.mark.filterwarnings("ignore::surenet.SurenetWarning")


def mse(a, b):
    return np.mean(np.square(a - b))


def white(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def lattice(period, angle, side=96):
    rows, columns = np.mgrid[:side, :side] / period
    axes = [rows * np.sin(a) + columns * np.cos(a) for a in (angle, angle + np.pi / 2)]
    return 200 * np.exp(-sum((axis % 1 - 0.5) ** 2 for axis in axes) / 0.07)


def identity(batch, sigma):
    return batch


def blur(batch, sigma):
    return ndimage.gaussian_filter(batch.numpy(), (0, 0, 3, 3))


def test_the_bands_are_differences_of_triangles_and_have_the_stated_variance():
    impulse = torch.zeros(1, 1, 161, 161, dtype=torch.float64)
    impulse[..., 80, 80] = 1
    triangles = [np.maximum(2**n - np.abs(np.arange(-80, 81)), 0) / 4**n for n in range(BANDS + 1)]
    for level, band in enumerate(starlet.bands(impulse, BANDS)):
        fine, coarse = (np.outer(t, t) for t in triangles[level : level + 2])
        np.testing.assert_allclose(band[0, 0], fine - coarse, atol=1e-12)
        assert starlet.white_variance(level) == pytest.approx(np.sum((fine - coarse) ** 2))


@pytest.mark.parametrize("band", [0, 2])
def test_a_weight_acts_on_its_own_band_and_colour(band):
    weights = torch.zeros(1, 2, BANDS)
    weights[0, 1, band] = 0.4
    frame = Frame(white(1, 3, 64, 64), rgb=True)
    erasing = FunctionDenoiser("zero", lambda batch, sigma: 0 * batch)
    kept = to_opponent(frame.pixels - Mixture("zero", erasing, [Input()], weights).noise_in(frame))
    expected = 0.4 * list(starlet.bands(to_opponent(frame.pixels), BANDS))[band]
    torch.testing.assert_close(kept[:, 1:], expected[:, 1:], atol=1e-3, rtol=0)
    assert kept[:, 0].abs().max() < 1e-5


@pytest.mark.parametrize("height", [12, 1e4])
@pytest.mark.parametrize("noise", ["gaussian:sigma=1", "correlated:sigma=1,width=1"])
def test_the_mean_takes_the_noise_but_leaves_a_star_and_the_sum(height, noise):
    rows, columns = np.mgrid[-48:48, -48:48]
    star = torch.tensor(height * np.exp(-(rows**2 + columns**2) / 8)).float()[None, None]
    noise = surenet.noise.parse(noise)
    frame = prepare(noise.sample(star, torch.Generator().manual_seed(0)), noise)[0]
    keeping = FunctionDenoiser("identity", identity)
    removed = Mixture("identity", keeping, [Mean()], 1.0).noise_in(frame)
    assert removed[..., 47:50, 47:50].mean().abs() < 0.5
    assert (frame.pixels - removed)[..., :20, :].std() < (0.25 if height < 100 else 0.6)
    assert removed.mean().abs() < 1e-5


@pytest.mark.parametrize("noise", ["gaussian:sigma=1", "correlated:sigma=1,width=0.8,aspect=2"])
def test_fourier_shrinkage_takes_the_noise_and_leaves_a_wave(noise):
    wave = 3 * torch.sin(0.9 * torch.arange(90.0)[:, None] + 0.4 * torch.arange(101.0))[None, None]
    noise = surenet.noise.parse(noise)
    frame = prepare(noise.sample(wave, torch.Generator().manual_seed(0)), noise)[0]
    error = frame.pixels - Fourier()(frame, frame.pixels) - wave
    assert error[..., 16:-16, 16:-16].var() < 0.12


@pytest.mark.parametrize("shift", [0, 2])
def test_binned_noise_has_the_deviations_that_it_is_said_to_have(shift):
    noise, model = Correlated(1.0, width=1.2), surenet.load("fast")
    frame = prepare(noise.sample(torch.zeros(4, 1, 256, 256), torch.Generator()), noise)[0]
    coarse = binned(frame, model, 2, shift)
    details = model.transform.analyse(coarse.pixels)[1][0]
    stated = coarse.deviation.profile(model.transform, 1, False)[0, 0, 0]
    np.testing.assert_allclose(details.std((0, 1, 3, 4)), stated, rtol=0.06)


def test_the_first_window_holds_the_star_and_none_is_mostly_gaps():
    pixels, valid = white(2, 1, 200, 300), torch.ones(2, 1, 200, 300, dtype=torch.bool)
    pixels[1, 0, 150, 280], valid[0] = 1e3, False
    windows = Frame(pixels, valid=valid).windows(4 * 48**2, 48)
    assert [w.pixels.max() == 1e3 for w in windows] == [True, False, False, False]
    assert all(w.valid.all() and w.pixels.shape == (1, 1, 48, 48) for w in windows)


@pytest.mark.parametrize(
    ("period", "angle", "sigma"), [(8, 0, 10), (3.7, 0.4, 5), (5.2, 1.1, 60), (11, 0.2, 150)]
)
def test_a_lattice_comes_out_as_well_as_by_bumps(period, angle, sigma, rng):
    clean = lattice(period, angle)
    noisy = rng.normal(clean, sigma)
    mixed, bumps = (surenet.denoise(noisy, sigma=sigma, method=m) for m in ("auto", "bump"))
    assert mse(mixed, clean) < 10**0.1 * mse(bumps, clean)


@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_a_sigma_that_is_a_tenth_off_costs_no_more_than_with_the_network_alone(factor, rng):
    clean = 300 * ndimage.gaussian_filter(rng.normal(size=(128, 128)), 5)
    noisy = rng.normal(clean, 20)
    mixed, alone = (surenet.denoise(noisy, sigma=20 * factor, model=m) for m in ("fast", ["fast"]))
    assert mse(mixed, clean) < 1.03 * mse(alone, clean)


@pytest.mark.parametrize("sigma", [0.05, 1.5])
@pytest.mark.parametrize("model", [None, "fast"])
@pytest.mark.parametrize("scene", ["grass", "coffee"])
def test_weak_noise_is_never_made_worse(scene, model, sigma, rng):
    clean = getattr(data, scene)()[100:196, 200:296].astype(float)
    noisy = rng.normal(clean, sigma)
    result = surenet.denoise(noisy, sigma=sigma, axes="YXS"[: clean.ndim], model=model)
    assert mse(result, clean) < 1.01 * mse(noisy, clean)


def test_a_flat_half_beside_a_texture_still_comes_out_smooth(rng):
    clean = data.grass()[:128, :128] * (np.arange(128) < 64)
    result = surenet.denoise(rng.normal(clean, 0.5), sigma=0.5)
    assert mse(result[:, 80:], 0) < 0.05 * 0.5**2


def test_bright_counts_are_never_made_worse(rng):
    clean = 300.0 * data.grass()[:128, :128]
    noisy = rng.poisson(clean)
    assert mse(surenet.denoise(noisy, noise="poisson:gain=1"), clean) < 1.01 * mse(noisy, clean)


def test_a_lattice_beside_a_few_photons_leaves_them_smooth(rng):
    clean = np.hstack([5 * lattice(6, 0.3), np.full((96, 96), 0.1)])
    result = surenet.denoise(rng.poisson(clean), noise="poisson:gain=1", model="fast")
    assert mse(result[:, 120:], 0.1) < 0.1 * 0.1


def test_stars_of_different_colours_get_no_halo(rng):
    points = (rng.random((96, 96, 1)) < 0.002) * rng.uniform(1e4, 3e5, (96, 96, 3))
    widths = zip(np.moveaxis(points, -1, 0), (1.5, 1.2, 1.8), strict=True)
    clean = np.stack([ndimage.gaussian_filter(*each) for each in widths], -1)
    noisy, near = rng.normal(clean, 27), clean.sum(-1) > 30
    result = surenet.denoise(noisy, sigma=27, axes="YXS")
    assert mse(result[near], clean[near]) < mse(noisy[near], clean[near])


def test_a_photograph_runs_nothing_but_the_network(photo, rng):
    _, report = surenet.denoise(rng.normal(photo, 25), sigma=25, return_report=True)
    assert report.mixture == {"gray": [1.0] * BANDS}


@pytest.mark.parametrize("seed", range(3))
def test_a_cameras_picture_runs_nothing_but_the_network(seed):
    scene = torch.tensor(data.chelsea()[60:188, 140:268] / 255).float().movedim(2, 0)
    noisy = NOISES["camera"](scene[None], Dice(seed))(1.0)[0]
    assert list(surenet.denoise(noisy, axes="SYX", return_report=True)[1].mixture) == ["color"]


def test_a_lattice_under_correlated_noise_still_gets_its_safeguards(rng):
    clean, noise = lattice(5.2, 1.1), Correlated(40, width=0.8)
    field = ndimage.gaussian_filter(rng.normal(size=clean.shape), 0.8)
    noisy = clean + 40 * field / field.std()
    mixed, alone = (surenet.denoise(noisy, noise=noise, model=m) for m in ("gray", ["gray"]))
    assert mse(mixed, clean) < 0.7 * mse(alone, clean)


def test_tiles_of_a_mixture_give_the_whole_images_result(rng):
    noisy = rng.normal(np.tile(lattice(8, 0, 48), 22), 10)
    whole, report = surenet.denoise(noisy, sigma=10, model="fast", return_report=True)
    assert len(report.mixture) > 1
    np.testing.assert_allclose(np.sum(list(report.mixture.values()), 0), 1, atol=1e-6)
    tiled = surenet.denoise(noisy, sigma=10, model="fast", tile=301)
    np.testing.assert_allclose(tiled, whole, atol=2e-3)


def test_a_list_of_one_is_the_model_or_function_as_it_is_called(rng):
    noisy = (1000 + rng.normal(lattice(8, 0, 48), 10)).astype("f4")
    batch, model = torch.from_numpy(noisy)[None, None], surenet.load("fast")

    def limited(batch, sigma):
        return batch.clamp(1000 + sigma, 1100)

    for member in model, limited:
        result, report = surenet.denoise(noisy, sigma=10, model=[member], return_report=True)
        np.testing.assert_allclose(result, member(batch, 10.0).detach()[0, 0], atol=2e-3)
        assert list(report.mixture.values()) == [[1.0] * BANDS]


@pytest.mark.parametrize("members", [[identity, blur], [blur, identity]])
def test_a_list_is_mixed_band_by_band_whatever_its_order(members, rng):
    """A blur suits the fine bands, which are empty, and the input the coarse ones."""
    clean = 30 * np.sin(np.arange(128) / 2.5) * np.ones((128, 1))
    noisy = rng.normal(clean, 20)
    result, report = surenet.denoise(noisy, sigma=20, model=members, return_report=True)
    assert set(report.mixture) == {"identity", "blur"}
    assert report.mixture["identity"][0] < 0.1 and report.mixture["identity"][2] > 0.7
    assert mse(result, clean) < 0.7 * mse(ndimage.gaussian_filter(noisy, 3), clean)
    assert [model["name"] for model in report.provenance["models"]] == ["custom"]


def test_a_function_gets_the_images_units_under_a_noise_for_each_channel(rng):
    seen = []

    def spy(batch, sigma):
        seen.append((batch.mean().item(), sigma))
        return batch

    noise = PerChannel([Gaussian(5.0), Gaussian(5.0), Correlated(5.0, width=0.5)])
    surenet.denoise(rng.normal(100, 5, (48, 48, 3)), axes="YXS", noise=noise, model=[spy])
    np.testing.assert_allclose(seen[-1], (100, 5), rtol=0.02)
    counts, level = PerChannel([Poisson(2.0), Gaussian(5.0)]), torch.full((1, 2, 1, 1), 1000.0)
    np.testing.assert_allclose(counts.restore(counts.stabilise(level)), level, rtol=1e-3)


def test_a_useless_member_does_a_network_no_harm(scene, rng):
    noisy = rng.normal(scene, 20)
    mixed, alone = (
        surenet.denoise(noisy, sigma=20, model=m) for m in ([identity, "fast"], ["fast"])
    )
    assert mse(mixed, scene) < 1.01 * mse(alone, scene)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ([], "empty"),
        ([3], "a name, a path"),
        (identity, r"model=\[function\]"),
        ([lambda batch: batch], r"\(batch, sigma\)"),
        ([lambda batch, sigma: batch[0]], r"but gave \(1, 64, 64\)"),
        ([lambda batch, sigma: batch / 0], "NaN or infinity"),
    ],
)
def test_a_bad_list_names_the_cause(model, cause, scene):
    with pytest.raises(surenet.InputError, match=cause):
        surenet.denoise(scene, sigma=5, model=model)


def test_a_modules_gradient_in_sigma_is_that_of_its_output_on_a_clean_image(rng):
    model = surenet.load("fast").double()
    noisy = torch.tensor(rng.normal(data.grass()[:32, :32], 2))[None, None]
    sigma = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda s: model(noisy, s).var(), sigma, rtol=1e-3)


def test_provenance_changes_no_pixel(rng):
    noisy, model = rng.normal(lattice(8, 0, 48), 1), surenet.load("fast")
    plain = surenet.denoise(noisy, sigma=1, model=model)
    model.provenance = {"pairs": "none", "octaves": 3}
    assert np.array_equal(surenet.denoise(noisy, sigma=1, model=model), plain)
