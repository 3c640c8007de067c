"""The estimated error against the true one, and adaptation."""

import numpy as np
import pytest
import torch

import surenet
from surenet.noise import PoissonGaussian


@pytest.mark.parametrize("noise", ["gaussian:sigma=25", "poisson:gain=4", None])
def test_the_true_error_lies_within_the_error_bar(method, photo, rng, noise):
    shot = noise == "poisson:gain=4"
    noisy = 4.0 * rng.poisson(photo / 4) if shot else photo + rng.normal(0, 25, photo.shape)
    result, report = surenet.denoise(noisy, noise=noise, method=method, return_report=True)
    true = np.mean((result - photo) ** 2)
    widest = 0.35 if shot else 0.25 if noise else 0.6
    assert abs(report.mse - true) < 3 * report.mse_error < true * widest
    assert report.mse_before == pytest.approx(np.mean((noisy - photo) ** 2), rel=0.05)
    assert report.warnings == []


@pytest.mark.parametrize(("peak", "read"), [(1, 0), (4, 1.6)])
def test_the_figure_holds_for_few_photons(photo, rng, peak, read):
    clean = photo * peak / 255
    noise = PoissonGaussian(1, 0, read)
    noisy = rng.normal(rng.poisson(clean), read)
    result, report = surenet.denoise(noisy, noise=noise, return_report=True)
    true = np.mean((result - clean) ** 2)
    assert abs(report.mse - true) < 2 * report.mse_error < true


def test_noise_that_is_somewhat_overstated_does_not_ruin_the_figure(photo, rng):
    noisy = rng.normal(photo, 25)  # SURE alone would be about zero.
    result, report = surenet.denoise(noisy, sigma=26.5, model="fast", return_report=True)
    assert report.mse == pytest.approx(np.mean((result - photo) ** 2), rel=0.25)


@pytest.mark.parametrize("strength", [0, 0.5, 3])
def test_the_figure_follows_the_strength(photo, rng, strength):
    clean = photo[:128, 64:192]
    options = {"model": "fast", "strength": strength, "return_report": True}
    result, report = surenet.denoise(rng.normal(clean, 25), **options)
    assert report.mse == pytest.approx(np.mean((result - clean) ** 2), rel=0.2)
    assert report.warnings == []


def test_removed_spikes_are_error_before_and_not_after(photo, rng):
    clean = photo[:128, 64:192]
    noisy = rng.normal(clean, 10)
    noisy[16::32, 16::32] += 1000
    options = {"despike": True, "model": "fast", "return_report": True, "error_map": True}
    result, report = surenet.denoise(noisy, **options)
    true = np.mean((result - clean) ** 2)
    assert report.mse_before == pytest.approx(np.mean((noisy - clean) ** 2), rel=0.05)
    assert report.mse == pytest.approx(true, rel=0.25)
    assert np.mean(report.error_map**2) == pytest.approx(true, rel=0.25)
    assert report.warnings == []


@pytest.mark.parametrize("stack", ["auto", "off"])
def test_the_report_says_how_a_stack_was_used(scene, rng, stack):
    noisy = rng.normal(scene, 25, (8, 64, 64))
    result, report = surenet.denoise(noisy, model="fast", stack=stack, return_report=True)
    assert (report.stack == "off") == (stack == "off")
    assert (f"stack {report.stack}" in str(report)) == (stack != "off")
    assert report.mse == pytest.approx(np.mean((result - scene) ** 2), rel=0.3)


def test_a_fit_to_a_small_image_does_not_flatter_itself(scene, rng):
    gaps = []
    for _ in range(30):
        noisy = scene + rng.normal(0, 20, scene.shape)
        result, report = surenet.denoise(
            noisy, sigma=20, method="bump", transform="dwt", wavelet="haar", return_report=True
        )
        gaps.append(report.mse - np.mean((result - scene) ** 2))
    assert abs(np.mean(gaps)) < 3 * np.std(gaps) / 30**0.5


@pytest.mark.parametrize("stated", [20, 3])
def test_a_wrong_sigma_gets_a_warning_and_no_figure(rng, stated):
    with pytest.warns(surenet.SurenetWarning) as caught:
        _, report = surenet.denoise(rng.normal(0, 10, (64, 64)), sigma=stated, return_report=True)
    assert "does not fit" in str(caught[0].message)
    assert np.isnan(report.mse)
    assert np.isnan(report.mse_error)
    assert "dB" not in str(report)
    assert report.to_dict()["mse"] is None


def test_adaptation_is_kept_where_it_helps(rng):
    rows, columns = np.mgrid[:192, :192]
    clean = 20 * np.sin(2.2 * rows) * np.sin(1.9 * columns)  # Like no photograph.
    noisy = clean + rng.normal(0, 20, clean.shape)
    plain = surenet.denoise(noisy, sigma=20, model=["fast"])
    tuned, report = surenet.denoise(noisy, sigma=20, model=["fast"], adapt=30, return_report=True)
    assert report.adapted
    assert np.mean((tuned - clean) ** 2) < 0.8 * np.mean((plain - clean) ** 2)
    np.testing.assert_array_equal(surenet.denoise(noisy, sigma=20, model=["fast"]), plain)


def test_adaptation_is_dropped_where_it_hurts(photo, rng, monkeypatch):
    monkeypatch.setattr("surenet.fitting.adaptation._RATE", 0.3)
    noisy = photo + rng.normal(0, 20, photo.shape)
    tuned, report = surenet.denoise(noisy, sigma=20, model="fast", adapt=3, return_report=True)
    assert report.adapted is False
    np.testing.assert_array_equal(tuned, surenet.denoise(noisy, sigma=20, model="fast"))


def test_a_result_that_is_worse_than_the_input_gets_a_warning(photo, rng):
    harmful = surenet.fit([rng.normal(0, 3, (64, 64))], sigma=3)
    with torch.no_grad():
        harmful.shrinker.weights.fill_(-1)  # It adds to the noise.
    with pytest.warns(surenet.SurenetWarning, match="worse than the input"):
        surenet.denoise(rng.normal(photo, 20), sigma=20, model=harmful, return_report=True)
