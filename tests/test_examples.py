import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def errors(name, **sizes):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["errors"](**sizes)


def test_a_unet_learns_from_noisy_images():
    found = errors("unet", steps=50, patch=16)
    assert found["denoised"] < 0.7 * found["noisy"]


def test_plug_and_play_beats_a_linear_filter():
    found = errors("deblur", side=64)
    assert found["plug-and-play"] < 0.9 * min(found["Tikhonov"], found["blurred"])


def test_deepinv_takes_a_model_as_its_denoiser():
    found = errors("deepinv_prior", side=64)
    assert found["restored"] < 0.4 * found["filled"]


def test_every_loss_trains_a_unet_in_a_plain_loop():
    found = errors("torch_loop", epochs=2, side=16)
    noisy = found.pop("noisy")
    assert len(found) == 4 and max(found.values()) < 0.7 * noisy
