"""What each stack method gains and keeps, on simulated movies whose truth is known."""

import numpy as np
import pytest
import torch
from scipy import ndimage, signal

import surenet
from surenet.noise import Correlated, Gaussian, Poisson
from surenet.pipeline.options import Options
from surenet.pipeline.planes import Planes
from surenet.pipeline.run import Run
from surenet.report.traces import traces_section
from surenet.stacks import motion


def denoised(noisy, axes="TYX", **options):
    """The result and the method's name, without the cost of a report."""
    run = Run(Planes.of(noisy, axes=axes), Options(model="fast", device="cpu", **options))
    result = np.empty(noisy.shape, run.planes.dtype)
    run.write(result)
    return result, run.plans[0].stack_method


def gain(result, other, clean):
    """How many decibels better ``result`` is."""
    return 10 * np.log10(np.nanmean((other - clean) ** 2) / np.nanmean((result - clean) ** 2))


@pytest.fixture
def cells():
    """Nine cells that fire once each, as (movie, each cell's pixels, each cell's frame)."""
    rows, columns = np.mgrid[:48, :48] - 8
    masks = np.array([np.hypot(rows - 16 * i, columns - 16 * j) < 5 for i, j in np.ndindex(3, 3)])
    times = 10 + 12 * np.arange(9)
    activity = signal.lfilter([1], [1, -0.88], np.eye(128)[times], axis=1)
    shapes = ndimage.gaussian_filter(1.0 * masks, (0, 0.8, 0.8))
    return 1 + 2 * np.tensordot(1 + activity.T, shapes, 1), masks, times


def test_spikes_keep_their_height_and_their_frame(cells, rng):
    clean, masks, times = cells
    noisy = rng.poisson(clean)
    result, name = denoised(noisy, noise=Poisson())
    assert name == "low-rank"
    assert gain(result, noisy, clean) > 17

    def rise(movie, offset):
        return sum(
            (movie[t + offset] - movie[t - 6])[mask].sum()
            for t, mask in zip(times, masks, strict=True)
        )

    assert rise(result, 0) > 0.85 * rise(clean, 0)
    assert rise(result, -1) < 0.1 * rise(clean, 0)


def test_a_shaking_movie_comes_back_where_it_lay(cells, rng):
    """The cells lie on a regular grid, so a shift by one cell fits as well as the true one."""
    still = cells[0][:64]
    shaken = np.stack([ndimage.shift(x, rng.normal(0, 1, 2), mode="reflect") for x in still])
    result, name = denoised(rng.poisson(shaken), noise=Poisson())
    assert name == "registered low-rank"
    assert gain(result - shaken, denoised(rng.poisson(still), noise=Poisson())[0] - still, 0) > -3


@pytest.mark.parametrize("noise", [Gaussian(0.5), Correlated(0.5, width=0.7, white=0.3)])
def test_a_colour_movie_keeps_its_gaps_and_outliers(cells, noise):
    clean = cells[0][:48, None, :32, :32] * np.array([1, 0.7, 0.4])[:, None, None]
    noisy = noise.sample(torch.tensor(clean), torch.Generator().manual_seed(0)).numpy()
    noisy[5, :, 3:9, 3:9], noisy[20], noisy[30, 1, 16, 16] = np.nan, 7.0, 1e9
    result, name = denoised(noisy, "TSYX", noise=noise)
    assert name == "low-rank"
    np.testing.assert_array_equal(np.isnan(result), np.isnan(noisy))
    assert (result[20] == 7).all()
    assert result[30, 1, 16, 16] == pytest.approx(1e9)
    result[20] = result[30, 1, 16, 16] = np.nan
    assert np.nanmean((result - clean) ** 2) < 0.25 / 15


@pytest.mark.parametrize(("frames", "contrast"), [(10, 0), (10, 1), (48, 1)])
def test_a_blink_of_five_deviations_keeps_its_flux(scene, rng, frames, contrast):
    ground = np.tile(contrast * scene, (frames, 1, 1))
    clean, apertures = ground.copy(), np.zeros(ground.shape, bool)
    for frame, (row, column) in enumerate(np.ndindex(3, 3)):
        radius = np.hypot(*(np.mgrid[:64, :64].T - [12 + 20 * row, 12 + 20 * column]).T)
        clean[frame] += 100 * np.exp(-(radius**2) / (2 * 1.3**2))
        apertures[frame] = radius < 5
    noisy = rng.normal(clean, 20)
    flux = [(x - ground)[apertures].sum() for x in (denoised(noisy, sigma=20)[0], noisy)]
    assert flux[0] > 0.9 * flux[1]


def test_crowded_blinks_on_an_empty_ground_keep_their_flux(rng):
    clean, apertures = np.zeros((12, 64, 64)), np.zeros((12, 64, 64), bool)
    for frame, (row, column) in enumerate(rng.uniform(6, 58, (48, 2))):
        radius = np.hypot(*np.ogrid[-row : 63.5 - row, -column : 63.5 - column])
        width = 3 if frame < 24 else 1
        clean[frame % 12] += 100 * np.exp(-(radius**2) / (2 * width**2))
        apertures[frame % 12] |= (radius < 3) & (width == 1)
    noisy = rng.normal(clean, 20)
    result, name = denoised(noisy, sigma=20)
    assert name == "blinks only"
    # Where spots overlap, the narrow ones keep about 90%, which docs/movies.md lists as a limit.
    assert result[apertures].sum() > 0.85 * noisy[apertures].sum()


def test_flow_finds_a_known_motion(photo):
    first = ndimage.gaussian_filter(photo, 1)
    pair = [x[60:160, 80:180] / 10 for x in (first, ndimage.shift(first, (3.4, -5.7)))]
    flow = motion.flow_between(*(torch.tensor(x).float()[None, None] for x in pair))
    np.testing.assert_allclose(flow[0].flatten(1).median(1).values, [-5.7, 3.4], atol=0.1)


@pytest.mark.parametrize(("top", "left"), [(150, 100), (0, 180)], ids=["busy", "sky"])
def test_a_moving_scene_gains_and_a_cut_does_not_leak(photo, rng, top, left):
    moving = np.stack([photo[40 + 2 * t :, 80 + 3 * t :][:64, :64] for t in range(8)])
    clean = np.concatenate([moving, photo[None, top : top + 64, left : left + 64]])
    noisy = rng.normal(clean, 25)
    (result, name), alone = denoised(noisy, sigma=25), denoised(noisy, sigma=25, stack="off")[0]
    assert name == "flow"
    assert gain(result[:8], alone[:8], moving) > 1.5
    assert gain(result[8], alone[8], clean[8]) > -0.05


@pytest.mark.parametrize("axes", ["TZYX", "ZTYX"])
def test_eight_repeats_of_a_volume_gain_three_decibels(rng, axes):
    volume = 400 * ndimage.gaussian_filter(rng.normal(size=(8, 32, 32)), (1, 1.5, 1.5))
    noisy = rng.normal(volume, 20, (8, *volume.shape))
    swap = 0, axes.index("T")
    result = denoised(noisy.swapaxes(*swap), axes, sigma=20)[0].swapaxes(*swap)
    assert gain(result, denoised(noisy[0], "ZYX", sigma=20)[0], volume) > 3


def test_particles_of_one_kind_are_kept_apart(rng):
    blob = np.exp(-np.square(np.mgrid[:64, :64] - 32).sum(0) / 800)
    clean = blob * (0.3 + 8 * ndimage.gaussian_filter(rng.normal(size=(12, 64, 64)), (0, 3, 3)))
    assert denoised(rng.normal(clean), sigma=1)[1] == "off"


def test_only_a_movie_has_traces(cells, rng):
    def section(image, axes):
        run = Run(Planes.of(rng.poisson(image), axes=axes), Options(noise=Poisson(), model="fast"))
        return traces_section(run.groups[0].sample.planes, run.plans[0])

    assert section(cells[0][:40], "TYX").count("<svg") == 3
    assert section(cells[0][0], "YX") == ""


def test_a_still_movie_nears_its_mean_frame_under_correlated_noise_that_is_understated(scene, rng):
    spread = ndimage.gaussian_filter(rng.normal(size=(32, 48, 48)), (0, 0.7, 0.7), mode="wrap")
    clean, noise = scene[:48, :48], "correlated:sigma=22,width=0.7"
    noisy = clean + 25 * spread / spread.std()
    result = surenet.denoise(noisy, axes="TYX", noise=noise, model=["fast"])
    assert np.mean((result - clean) ** 2) < 2 * np.mean((noisy.mean(0) - clean) ** 2)


def test_a_small_bright_cell_does_not_tilt_the_noise_of_a_movie(rng):
    clean = 40 + 60 * (np.hypot(*np.mgrid[-24:24, -24:24]) < 3)
    noise = surenet.estimate_noise(rng.poisson(clean, (100, 48, 48)), axes="TYX")
    assert noise.variance(torch.full((1, 1, 1, 1), 100.0)).item() < 130
