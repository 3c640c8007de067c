"""DICOM, against pydicom and the files that it ships."""

import os
import shutil
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_rescale

from surenet import io
from surenet.cli import main
from surenet.errors import InputError

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
QUICK = ["--method", "soft", "--transform", "dwt", "--sigma", "20", "--stack", "off"]
pytestmark = pytest.mark.filterwarnings("ignore:.*not carried over")


def real(path):
    dataset = pydicom.dcmread(path)
    return apply_rescale(dataset.pixel_array, dataset)


def save_series(folder, times=1, uid="1.2.3", name="{}.dcm"):
    """Tilted slices whose names are not in their order, each with its own scale."""
    folder.mkdir(exist_ok=True, parents=True)
    rng, paths = np.random.default_rng(0), []
    for number, (time, depth) in zip(rng.permutation(4 * times), np.ndindex(times, 4), strict=True):
        dataset = pydicom.dcmread(SAMPLES / "CT_small.dcm")
        dataset.SeriesInstanceUID, dataset.SOPInstanceUID = uid, f"{uid}.{number + 1}"
        dataset.InstanceNumber = 4 * time + 4 - depth
        dataset.ImageOrientationPatient, dataset.PixelSpacing = [0, 1, 0, 0, 0, -1], [0.5, 0.75]
        dataset.ImagePositionPatient = [10 - 2 * depth, 20, 30 + depth]
        dataset.RescaleSlope, dataset.RescaleIntercept = 1 + depth, -100 * depth
        values = rng.normal(300 * depth + 2000 * time, 20, (24, 32))
        stored = ((values + 100 * depth) / (1 + depth)).round().astype("<i2")
        dataset.Rows, dataset.Columns, dataset.PixelData = 24, 32, stored.tobytes()
        paths.append(folder / name.format(number))
        dataset.save_as(paths[-1])
    return paths


@pytest.mark.parametrize(
    "name",
    [
        "CT_small",
        "MR_small_implicit",
        "MR_small_bigendian",
        "MR_small_RLE",
        "MR_small_jp2klossless",
        "SC_rgb_rle_2frame",
        "SC_rgb_small_odd",
        "SC_rgb_jpeg_dcmtk",
        "examples_overlay",
        "rtdose",
    ],
)
@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_result_is_a_derived_image_with_the_same_geometry(tmp_path, rewrite, name):
    source = Path(shutil.copy(SAMPLES / f"{name}.dcm", tmp_path))
    np.testing.assert_array_equal(io.read(source).images[0].data, real(source))
    old, new = pydicom.dcmread(source), pydicom.dcmread(rewrite(source))
    top = 2 ** (old.BitsStored - old.PixelRepresentation) - 1
    np.testing.assert_array_equal(new.pixel_array, (old.pixel_array + 1.0).clip(None, top))
    for key in "PatientName", "StudyInstanceUID", "ImagePositionPatient", "RescaleIntercept":
        assert new.get(key) == old.get(key)
    assert new.SeriesInstanceUID != old.SeriesInstanceUID and new.SeriesInstanceUID.is_valid
    assert old.SOPInstanceUID != new.SOPInstanceUID == new.file_meta.MediaStorageSOPInstanceUID
    assert new.SourceImageSequence[0].ReferencedSOPInstanceUID == old.SOPInstanceUID
    assert new.ImageType[0] == "DERIVED"
    assert not {"IconImageSequence", "LargestImagePixelValue"} & set(new.dir())


def test_lossless_jpeg_needs_no_further_library(tmp_path):
    plain = pydicom.dcmread(SAMPLES / "MR_small.dcm")
    found = io.read(SAMPLES / "MR_small_jpeg_ls_lossless.dcm").images[0].data
    np.testing.assert_array_equal(found, plain.pixel_array)
    signed = plain.pixel_array - 1000
    packed = imagecodecs.ljpeg_encode(signed.view("u2") & 0xFFF, bitspersample=12)
    plain.PixelData, plain.BitsStored, plain.HighBit = encapsulate([packed]), 12, 11
    plain["PixelData"].VR = "OB"
    plain.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    plain.save_as(tmp_path / "a.dcm")
    np.testing.assert_array_equal(io.read(tmp_path / "a.dcm").images[0].data, signed)


def test_no_old_picture_is_left_and_padding_stays_apart(tmp_path):
    dataset, picture = pydicom.dcmread(SAMPLES / "CT_small.dcm"), b"\1OLD" * 100
    icon = pydicom.Dataset()
    icon.add_new("PixelData", "OB", picture)
    dataset.IconImageSequence, dataset.preamble = [icon], picture[:128]
    block = dataset.private_block(0x0031, "maker", create=True)
    block.add_new(1, "SQ", [icon])
    block.add_new(2, "OB", picture)
    block.add_new(3, "DS", "1000")
    stored = dataset.pixel_array.copy()
    stored[:5], stored[5] = 7, 9
    dataset.PixelData, dataset.PixelPaddingValue = stored.tobytes(), 7
    dataset.save_as(tmp_path / "a.dcm")
    file = io.read(tmp_path / "a.dcm")
    np.testing.assert_array_equal(file.images[0].mask, stored == 7)
    with io.create(tmp_path / "b.dcm", like=file) as (sink,):
        sink[...] = file.images[0].data - 2
    assert b"\1OLD" not in (tmp_path / "b.dcm").read_bytes()
    new = pydicom.dcmread(tmp_path / "b.dcm")
    assert new[0x0031, 0x1003].value == 1000
    assert (new.pixel_array[:5] == 7).all() and (new.pixel_array[5] == 8).all()


@pytest.mark.parametrize("large", [False, True])
def test_a_series_is_one_volume_in_the_order_of_its_positions(tmp_path, request, large):
    if large:
        request.getfixturevalue("streaming")
    paths = save_series(tmp_path, times=2)
    (image,) = io.read(tmp_path).images
    assert image.axes == "TZYX"
    np.testing.assert_array_equal(image.data, np.reshape(list(map(real, paths)), (2, 4, 24, 32)))
    assert image.calibration["spacing"] == {"X": 0.75, "Y": 0.5, "Z": 2}
    paths[1].unlink(), paths[5].unlink()
    assert "unevenly spaced" in io.read(tmp_path).warnings[0]


def test_each_series_of_a_folder_becomes_one_new_series(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    series = save_series(Path("ct"), name="IM{}"), save_series(Path("ct"), uid="1.2.4")
    shutil.copy(SAMPLES / "rtplan.dcm", "ct")
    assert main(["denoise", "ct", *QUICK]) == 0
    assert "2 done, 1 skipped, 0 failed" in capsys.readouterr().err
    made = []
    for paths in series:
        results = [Path("ct_denoised", path.stem + ".dcm") for path in paths]
        for depth, (source, result) in enumerate(zip(paths, results, strict=True)):
            old, new = map(pydicom.dcmread, (source, result))
            assert new.ImagePositionPatient == old.ImagePositionPatient
            assert abs(real(result).mean() - 300 * depth) < 3 and real(result).std() < 10
            made.append(new)
    assert len({each.SeriesInstanceUID for each in made}) == 2
    assert len({each.SOPInstanceUID for each in made}) == 8

    assert main(["denoise", ".", "--recursive", "--skip-existing", *QUICK]) == 0
    assert "0 done, 3 skipped" in capsys.readouterr().err
    assert main(["denoise", "ct", "--skip-existing", *QUICK, "--strength", "0.5"]) == 1
    assert main(["denoise", "ct", "--overwrite", *QUICK, "--strength", "0.5"]) == 0
    assert pydicom.dcmread(results[0]).SeriesInstanceUID != made[-1].SeriesInstanceUID


def test_a_series_keeps_its_place_as_nifti(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = save_series(Path("ct"))
    assert main(["denoise", "ct", "-o", "ct.nii.gz", *QUICK, "--strength", "0"]) == 0
    volume = nibabel.load("ct.nii.gz")
    assert volume.get_fdata()[7, 5, 3] == real(paths[3])[5, 7]
    # Column 7 and row 5 of the last slice, with left and posterior turned to right and anterior.
    place = [-(10 - 2 * 3), -(20 + 7 * 0.75), 30 + 3 - 5 * 0.5, 1]
    np.testing.assert_allclose(volume.affine @ [7, 5, 3, 1], place)
    assert main(["denoise", "ct", "-o", "ct.dcm", *QUICK]) == 1


def test_a_damaged_slice_leaves_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    victim = save_series(Path("ct"))[2]
    victim.write_bytes(victim.read_bytes()[:-900])
    assert main(["denoise", "ct", "-o", "out/deep", *QUICK]) == 1
    assert victim.name in capsys.readouterr().err
    assert os.listdir() == ["ct"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("MR_truncated", "copy or export"),
        ("rtplan", "no image"),
        ("liver_1frame", "segmentation"),
        ("examples_palette", "palette"),
    ],
)
def test_what_cannot_be_denoised_is_named(name, cause):
    with pytest.raises(InputError, match=cause):
        io.read(SAMPLES / f"{name}.dcm")
