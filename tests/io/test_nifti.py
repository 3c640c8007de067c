"""NIfTI, against nibabel and the files that it ships."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from nibabel.nifti1 import Nifti1Extension

from surenet import io
from surenet.errors import InputError, SurenetWarning

SAMPLES = Path(nibabel.__file__).parent / "tests" / "data"


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    "name", ["anatomical.nii", "functional.nii", "example4d.nii.gz", "example_nifti2.nii.gz"]
)
def test_values_and_geometry_are_kept(tmp_path, request, rewrite, name, large):
    if large and not name.endswith(".gz"):
        request.getfixturevalue("streaming")
    source = Path(shutil.copy(SAMPLES / name, tmp_path))
    old, new = nibabel.load(source), nibabel.load(rewrite(source))
    np.testing.assert_allclose(new.get_fdata(), old.get_fdata() + 1, rtol=1e-6)
    assert type(new) is type(old)
    free = {"vox_offset", "scl_slope", "scl_inter", "datatype", "bitpix"}
    for key in set(old.header) - free:
        np.testing.assert_array_equal(new.header[key], old.header[key])
    assert new.header.extensions == old.header.extensions
    (image,) = io.read(source).images
    assert image.axes == "TZYX"[-old.ndim :]
    np.testing.assert_allclose(image.calibration["affine"], old.affine)


def test_spacing_moves_to_and_from_tiff(tmp_path, noise, rewrite):
    data = noise((2, 3, 9, 8))
    sizes = {"PhysicalSizeX": 500, "PhysicalSizeY": 250, "PhysicalSizeZ": 2000, "TimeIncrement": 3}
    tifffile.imwrite(tmp_path / "a.ome.tif", data, metadata={"axes": "TZYX", **sizes})
    with pytest.warns(SurenetWarning, match="OME"):
        made = nibabel.load(rewrite(tmp_path / "a.ome.tif", "b.nii"))
    np.testing.assert_array_equal(made.get_fdata().T, data + 1)
    assert made.header.get_zooms() == (0.5, 0.25, 2, 3)
    assert made.header.get_xyzt_units() == ("mm", "sec")
    assert io.read(tmp_path / "b.nii").images[0].calibration["spacing"]["Y"] == 0.25


def test_only_text_extensions_are_copied_and_the_record_is_renewed(tmp_path, noise):
    volume = nibabel.Nifti1Image(noise((8, 9, 3)), np.eye(4))
    volume.header.extensions += [Nifti1Extension(6, b"mine"), Nifti1Extension(40, b"\1ICON\2")]
    volume.to_filename(tmp_path / "0.nii")
    with pytest.warns(SurenetWarning, match="binary header extensions"):
        for step in 1, 2:
            file, made = io.read(tmp_path / f"{step - 1}.nii"), {"software": "surenet", "n": step}
            with io.create(tmp_path / f"{step}.nii", like=file, provenance=made) as (sink,):
                sink[...] = file.images[0].data
    assert b"ICON" not in (tmp_path / "2.nii").read_bytes()
    first, _ = nibabel.load(tmp_path / "2.nii").header.extensions
    assert first.content == b"mine"
    assert io.read(tmp_path / "2.nii").provenance == made


def test_colour_and_labels(tmp_path, noise, rewrite):
    rgb = noise((8, 9, 2, 3), "uint8")
    packed = rgb.view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0]
    nibabel.Nifti1Image(packed, np.eye(4)).to_filename(tmp_path / "a.nii")
    made = np.asarray(nibabel.load(rewrite(tmp_path / "a.nii")).dataobj)
    np.testing.assert_array_equal(made["B"], rgb[..., 2] + 1)
    labels = nibabel.Nifti1Image(rgb[..., 0], np.eye(4))
    labels.header.set_intent("label")
    labels.to_filename(tmp_path / "b.nii")
    assert io.read(tmp_path / "b.nii").images[0].mask.all()


def test_surfaces_and_flipped_bits_are_refused(tmp_path):
    with pytest.raises(InputError, match="CIFTI"):
        io.read(SAMPLES / "row_major.dconn.nii")
    damaged = bytearray((SAMPLES / "example_nifti2.nii.gz").read_bytes())
    damaged[-6] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(damaged)
    with pytest.raises(InputError, match="CRC"):
        io.read(tmp_path / "a.nii.gz")
