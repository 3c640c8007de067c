"""bfloat16 on any processor: where the instructions are missing, torch emulates them."""

import threading
from contextlib import contextmanager

import dask.array
import numpy as np
import pytest
import torch

import surenet
from surenet.utils import devices

SIGMA = 20


@contextmanager
def instructions(present):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "_has_bfloat16", lambda: present)
        yield


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


@pytest.fixture
def noisy(scene, rng):
    return rng.normal(scene, SIGMA)


@pytest.mark.parametrize("color", [False, True])
def test_bfloat16_moves_a_result_by_under_a_hundredth_of_the_noise(color, scene, rng):
    clean = np.dstack([scene, scene.T, scene[::-1] / 2]) if color else scene
    noisy = rng.normal(clean + 30_000, SIGMA)  # In bfloat16 such pixels would be 128 apart.
    options = {"sigma": SIGMA, "axes": "YXS"[: noisy.ndim]}
    exact = surenet.denoise(noisy, **options)
    with instructions(True):
        quick, again = (surenet.denoise(noisy, **options) for _ in range(2))
        np.testing.assert_array_equal(surenet.denoise(noisy, precision="float32", **options), exact)
    np.testing.assert_array_equal(quick, again)
    assert 0 < rms(quick - exact) < 0.01 * SIGMA
    assert quick.mean() == pytest.approx(noisy.mean(), abs=0.01)


@pytest.mark.parametrize(("sigma", "strength"), [(1, 1), (10, 5)])
def test_the_bound_holds_for_high_contrast_and_strength_too(sigma, strength, scene, rng):
    noisy, options = rng.normal(scene, sigma), {"sigma": sigma, "strength": strength}
    exact = surenet.denoise(noisy, **options)
    with instructions(True):
        assert rms(surenet.denoise(noisy, **options) - exact) < 0.01 * sigma


def test_a_function_in_a_list_need_not_be_copyable(noisy):
    class Service:
        def __init__(self):
            self.lock = threading.Lock()

        def smooth(self, batch, sigma):
            return torch.nn.functional.avg_pool2d(batch, 3, 1, 1, count_include_pad=False)

    options = {"sigma": SIGMA, "model": ["fast", Service().smooth]}
    exact = surenet.denoise(noisy, **options)
    with instructions(True):
        assert rms(surenet.denoise(noisy, **options) - exact) < 0.01 * SIGMA


def test_provenance_tells_what_ran_and_probes_stay_exact(noisy):
    options = {"sigma": SIGMA, "model": "fast", "return_report": True, "error_map": True}
    exact = surenet.denoise(noisy, **options)[1]
    with instructions(True):
        quick = surenet.denoise(noisy, **options)[1]
        fitted = surenet.denoise(noisy, sigma=SIGMA, method="soft", return_report=True)[1]
    ran = [report.provenance["precision"] for report in (exact, quick, fitted)]
    assert ran == ["float32", "bfloat16", "float32"]
    assert (quick.mse, quick.mixture) == (exact.mse, exact.mixture)
    np.testing.assert_array_equal(quick.error_map, exact.error_map)


def test_a_stack_method_is_chosen_in_full_precision(scene, rng):
    movie = rng.normal(scene[:32, :32], SIGMA, (4, 32, 32))
    options = {"sigma": SIGMA, "model": "fast", "axes": "TYX", "return_report": True}
    exact = surenet.denoise(movie, **options)[1]
    with instructions(True):
        quick = surenet.denoise(movie, **options)[1]
    assert (quick.stack, quick.stack_weight) == (exact.stack, exact.stack_weight) != ("off", 0)


def test_a_worker_without_the_instructions_does_not_emulate_them(noisy):
    exact = surenet.denoise(noisy, sigma=SIGMA, model="fast")
    with instructions(True):
        lazy = surenet.denoise(dask.array.from_array(noisy), sigma=SIGMA, model="fast")
    np.testing.assert_array_equal(lazy.compute(), exact)


def test_a_module_that_is_called_directly_stays_in_float32(noisy):
    model, batch = surenet.load("fast"), torch.tensor(noisy).float()[None, None]
    exact = model(batch, SIGMA)
    with instructions(True):
        surenet.denoise(noisy, sigma=SIGMA, model=model)
        assert torch.equal(model(batch, SIGMA), exact)


@pytest.mark.parametrize("kind", ["cpu", "cuda", "mps"])
def test_a_callers_autocast_is_off_while_models_run(kind, noisy):
    seen = []

    def spy(batch, sigma):
        seen.append(torch.is_autocast_enabled(kind))
        return batch

    torch.set_autocast_enabled(kind, True)
    try:
        surenet.denoise(noisy, sigma=SIGMA, model=[spy])
        assert torch.is_autocast_enabled(kind)
    finally:
        torch.set_autocast_enabled(kind, False)
    assert seen and not any(seen)


def test_an_unknown_precision_is_refused(noisy):
    with pytest.raises(surenet.InputError, match="precision must be one of auto, float32"):
        surenet.denoise(noisy, precision="half")
