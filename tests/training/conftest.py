import pytest


@pytest.fixture
def clean(photo):
    return photo.reshape(2, 128, 2, 128).swapaxes(1, 2).reshape(4, 128, 128)


@pytest.fixture
def noisy(clean, rng):
    return list(clean + rng.normal(0, 20, clean.shape))


@pytest.fixture
def tiny(tmp_path):
    """The config of a run that takes a second."""
    sizes = {"steps": 12, "batch": 4, "patch": 16, "validate_every": 12}
    return sizes | {"noise": "gaussian:sigma=20", "device": "cpu", "output": tmp_path / "run"}


@pytest.fixture(autouse=True)
def short_validation(monkeypatch):
    monkeypatch.setattr("surenet.training.validation._BATCHES", 4)
    monkeypatch.setattr("surenet.training.validation._WINDOWS", 12)
