import numpy as np
import pytest

from surenet import io
from surenet.io import boxes, lazy, raw


@pytest.fixture
def noise():
    rng = np.random.default_rng(0)
    return lambda shape, dtype="uint16": rng.integers(10, 120, shape).astype(dtype)


@pytest.fixture
def streaming(monkeypatch):
    """Make tiny files take the paths that large ones do."""
    monkeypatch.setattr(lazy, "LAZY_BYTES", 0)
    monkeypatch.setattr(boxes, "SLAB_VALUES", 300)
    monkeypatch.setattr(raw, "SLAB_VALUES", 300)
    monkeypatch.setattr(raw, "GAP_VALUES", 30)


@pytest.fixture
def rewrite():
    """Write a file again with every value raised by one, and return the new path."""

    def rewrite(source, name=None, **options):
        file = io.read(source)
        target = source.with_name(name or f"out-{source.name}")
        with io.create(target, like=file, history="surenet für 試料", **options) as sinks:
            for sink, image in zip(sinks, file.images, strict=True):
                sink[...] = np.asarray(image.data, np.float64) + 1
        return target

    return rewrite


@pytest.fixture(scope="session")
def validate():
    """Check an OME-TIFF against OME's schema, or an OME-Zarr image against its specification."""

    def validate(path):
        if path.is_dir():
            import ome_zarr_models
            import zarr

            return ome_zarr_models.open_ome_zarr(zarr.open_group(path, mode="r"))
        import ome_types
        import tifffile

        xml = tifffile.tiffcomment(path)
        ome_types.validate_xml(xml)
        return ome_types.from_xml(xml)

    return validate
