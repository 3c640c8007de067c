import numpy as np
import pytest
import pywt
import torch

from surenet.errors import InputError
from surenet.transforms import from_opponent, make_transform, to_opponent

SHAPES = [(1,), (37,), (2, 2), (1, 64), (65, 67), (5, 9, 12)]


def random(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("kind", ["dwt", "swt"])
@pytest.mark.parametrize("wavelet", ["haar", "db1", "db2", "sym8", "coif1"])
@pytest.mark.parametrize("shape", SHAPES)
def test_reconstruction_is_exact(kind, wavelet, shape):
    transform = make_transform(kind, wavelet, 3 if len(shape) < 3 else 1, len(shape))
    x = random(2, 2, *shape)
    lows, details = transform.analyse(x)
    torch.testing.assert_close(transform.synthesise(lows[-1], details, shape), x, atol=1e-9, rtol=0)


@pytest.mark.filterwarnings("ignore:Level value")
@pytest.mark.parametrize("wavelet", ["haar", "db3", "sym8"])
@pytest.mark.parametrize("shape", SHAPES)
def test_decimated_agrees_with_pywavelets(wavelet, shape):
    x = random(1, 1, *shape)
    lows, details = make_transform("dwt", wavelet, 2, len(shape)).analyse(x)
    low, *levels = pywt.wavedecn(x[0, 0].numpy(), wavelet, "symmetric", 2)
    np.testing.assert_allclose(lows[-1][0, 0], low, atol=1e-12)
    for ours, theirs in zip(details, reversed(levels), strict=True):
        np.testing.assert_allclose(ours[0, 0], [theirs[key] for key in sorted(theirs)], atol=1e-12)


@pytest.mark.parametrize("wavelet", ["haar", "db2"])
def test_stationary_agrees_with_pywavelets_on_the_mirrored_image(wavelet):
    x = random(1, 1, 16, 24)
    transform = make_transform("swt", wavelet, 2)
    _, details = transform.analyse(x)
    periodic = np.pad(x[0, 0].numpy(), ((0, 16), (0, 24)), "symmetric")
    for level, theirs in enumerate(reversed(pywt.swtn(periodic, wavelet, 2))):
        expected = np.stack([theirs[key] for key in ("ad", "da", "dd")])
        expected = np.roll(expected, 2**level - 1, (1, 2))  # PyWavelets does not centre levels.
        ours = transform.interior(details[level])[0, 0]
        np.testing.assert_allclose(ours, expected[:, :16, :24], atol=1e-12)


def test_one_subband_synthesises_like_the_whole_transform():
    transform = make_transform("swt", "db2", 2)
    lows, details = transform.analyse(random(1, 1, 9, 14))
    for orientation in range(3):
        only = [torch.zeros_like(level) for level in details]
        only[1][:, :, orientation] = details[1][:, :, orientation]
        torch.testing.assert_close(
            transform.synthesise_subband(details[1][:, :, orientation], 1, orientation),
            transform.synthesise(0 * lows[-1], only, (9, 14)),
        )


@pytest.mark.parametrize("kind", ["dwt", "swt"])
@pytest.mark.parametrize("wavelet", ["haar", "db2"])
def test_gradients_match_finite_differences(kind, wavelet):
    transform = make_transform(kind, wavelet, 2)

    def shrink(x):
        lows, details = transform.analyse(x)
        return transform.synthesise(lows[-1], [level.tanh() for level in details], (4, 5))

    assert torch.autograd.gradcheck(shrink, random(1, 1, 4, 5).requires_grad_())


def test_opponent_rotation_is_orthonormal():
    rgb = random(2, 3, 4, 5)
    torch.testing.assert_close(to_opponent(rgb).square().sum(1), rgb.square().sum(1))
    torch.testing.assert_close(from_opponent(to_opponent(rgb)), rgb)


@pytest.mark.parametrize("wavelet", ["bior2.2", "dmey", "morl", "nonsense"])
def test_other_wavelets_are_refused(wavelet):
    with pytest.raises(InputError, match="orthogonal"):
        make_transform("dwt", wavelet)
