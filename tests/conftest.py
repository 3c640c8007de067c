import os

import numpy as np
import pytest
import torch
from skimage import data

# Without bfloat16, here and in the commands that tests start, so that tolerances hold on any
# processor. pipeline/test_precision.py turns it on.
os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
# Small tensors gain nothing from threads, and lose much when cores are shared.
torch.set_num_threads(1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def photo():
    """A 256x256 grey picture that no shipped model was trained on."""
    picture = data.camera().reshape(256, 2, 256, 2).mean((1, 3))
    picture.flags.writeable = False
    return picture


@pytest.fixture(scope="session")
def scene(photo):
    return photo[40:104, 90:154]


@pytest.fixture(params=["auto", "soft", "prior-free", "sparse-em", "bump", "mlp"])
def method(request, monkeypatch):
    # These tests are about inputs, not about how far a fit gets.
    monkeypatch.setattr("surenet.scalar.weights._TOLERANCE", 0.3)
    monkeypatch.setattr("surenet.fitting.mlp._STEPS", 10)
    return request.param
