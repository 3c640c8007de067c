import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from surenet import io
from surenet.errors import InputError, SurenetWarning

CARDS = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 266.4, "CRVAL2": -28.9}
CARDS |= {"CDELT1": -1e-3, "CDELT2": 1e-3, "OBSERVER": "Leavitt", "DATAMAX": 0}


@pytest.mark.parametrize("name", ["b.fits", "b.fits.gz", "b.fits.fz"])
@pytest.mark.parametrize("dtype", [None, "float32"])
def test_unsigned_data_keep_their_level_and_cards(tmp_path, noise, rewrite, name, dtype):
    data = noise((20, 30)) * 500
    table = fits.BinTableHDU.from_columns([fits.Column("flux", "E", array=[1, 2])], name="CAT")
    fits.HDUList([fits.PrimaryHDU(data, fits.Header(CARDS)), table]).writeto(tmp_path / "a.fits")
    assert io.read(tmp_path / "a.fits").images[0].calibration["wcs"]["CRVAL1"] == 266.4
    with fits.open(rewrite(tmp_path / "a.fits", name, dtype=dtype)) as result:
        result.verify("exception")
        image = result[-2]
        np.testing.assert_array_equal(image.data, data + 1)
        assert image.data.dtype.name == (dtype or "uint16")
        assert WCS(image.header).wcs.crval.tolist() == [266.4, -28.9]
        assert (image.header["OBSERVER"], image.header["DATAMAX"]) == ("Leavitt", data.max() + 1)
        assert image.header["HISTORY"][0].encode().decode("unicode_escape") == "surenet für 試料"
        assert result["CAT"].data["flux"].tolist() == [1, 2]


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
def test_scaled_integers_are_physical_values_and_blank_is_nan(tmp_path, rewrite, kind):
    hdu = kind(np.array([[2, -99], [4, 6]], "int16"))
    hdu.header.update(BSCALE=0.5, BZERO=1000, BLANK=-99)
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(tmp_path / "a.fits")
    expected = fits.getdata(tmp_path / "a.fits")
    np.testing.assert_array_equal(expected, [[1001, np.nan], [1002, 1003]])
    np.testing.assert_array_equal(fits.getdata(rewrite(tmp_path / "a.fits")), expected + 1)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a.fits", fits.ImageHDU), ("a.fits.gz", fits.ImageHDU), ("a.fits.fz", fits.CompImageHDU)],
)
@pytest.mark.parametrize("science", ["SCI", "CCD1"])
def test_only_science_extensions_are_images(tmp_path, noise, rewrite, name, kind, science):
    names = [science, "ERR", "DQ", science]
    planes = [kind(noise((20, 30), "int16"), name=each) for each in names]
    fits.HDUList([fits.PrimaryHDU(), *planes]).writeto(tmp_path / name, checksum=True)
    file = io.read(tmp_path / name)
    assert [image.name for image in file.images] == [science, science]
    warning = file.warnings[-1]
    assert "ERR" in warning and "no longer describes" in warning
    with pytest.warns(SurenetWarning, match="checksums"):
        path = rewrite(tmp_path / name)
    with fits.open(path) as result:
        result.verify("exception")
        assert [hdu.name for hdu in result[1:]] == names
        for old, new in zip(planes, result[1:], strict=True):
            assert type(new) is kind
            np.testing.assert_array_equal(new.data, old.data + (old.name == science))


def test_a_compressed_primary_array_can_be_written_plain(tmp_path, noise, rewrite):
    data = noise((20, 30))
    io.write(tmp_path / "a.fits.fz", data)
    with fits.open(rewrite(tmp_path / "a.fits.fz", "a.fits")) as result:
        result.verify("exception")
        np.testing.assert_array_equal(result[1].data, data + 1)


def test_axes_of_a_cube(tmp_path, noise):
    header = fits.Header({"CTYPE3": "FREQ", "CTYPE4": "STOKES"})
    fits.writeto(tmp_path / "a.fits", noise((2, 3, 8, 8)), header)
    assert io.read(tmp_path / "a.fits").images[0].axes == "CZYX"


def test_a_cut_in_a_later_header_is_noticed(tmp_path, noise):
    path = tmp_path / "a.fits"
    fits.HDUList([fits.PrimaryHDU(noise((8, 8))), fits.ImageHDU(noise((8, 8)))]).writeto(path)
    path.write_bytes(path.read_bytes()[: 2 * 2880 + 400])
    with pytest.raises(InputError, match="again"):
        io.read(path)


@pytest.mark.parametrize(("name", "key"), [("a.fits", "NAXIS2"), ("a.fits.fz", "ZNAXIS2")])
def test_an_inflated_header_is_refused(tmp_path, noise, name, key):
    path = tmp_path / name
    io.write(path, noise((8, 8)))
    old, new = (f"{key:8}= {rows:20}".encode() for rows in (8, 10**9))
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match="declares"):
        io.read(path)


@pytest.mark.parametrize(
    ("key", "value"), [("NAXIS", 9 * 10**8), ("NAXIS1", -2880), ("PCOUNT", -5), ("GCOUNT", "'x'")]
)
def test_a_count_that_cannot_be_is_refused_in_any_header(tmp_path, noise, key, value):
    path = tmp_path / "a.fits"
    fits.HDUList([fits.PrimaryHDU(noise((8, 8))), fits.ImageHDU(noise((8, 8)))]).writeto(path)
    data = path.read_bytes()
    at = data.rindex(f"{key:8}= ".encode()) + 10
    path.write_bytes(data[:at] + f"{value:>20}".encode() + data[at + 20 :])
    with pytest.raises(InputError, match=f"declares {key} ="):
        io.read(path)


def save_parts(path, parts, **cards):
    """Each part is a name, an EXTVER, an array, and perhaps its cards."""
    hdus = [fits.PrimaryHDU(header=fits.Header(cards))]
    for name, version, data, *own in parts:
        hdus.append(fits.ImageHDU(data, fits.Header(*own), name=name, ver=version))
    fits.HDUList(hdus).writeto(path)


@pytest.mark.parametrize("large", [False, True])
def test_each_chip_has_its_own_flags_and_errors(tmp_path, noise, request, large):
    if large:
        request.getfixturevalue("streaming")
    flags, errors = noise((2, 8, 8)) // 110, noise((2, 8, 8), "f4")
    parts = [("SCI", 1, errors[0]), ("SCI", 2, errors[0])]
    parts += [("DQ", at + 1, flags[at]) for at in (1, 0)]
    parts += [("ERR", at + 1, errors[at]) for at in (1, 0)]
    save_parts(path := tmp_path / "a.fits", parts)
    np.testing.assert_array_equal([image.mask for image in io.read(path).images], flags > 0)
    np.testing.assert_array_equal(io.read_variances(path), errors**2)
    with pytest.raises(InputError, match="several"):
        io.read_variance(path)


@pytest.mark.parametrize(
    ("helpers", "variance"),
    [
        ({"UNCERT": {"UTYPE": "StdDevUncertainty"}}, 16),
        ({"UNCERT": {"UTYPE": "InverseVariance"}}, 0.25),
        ({"STAT": {"HDUCLAS2": "ERROR", "HDUCLAS3": "MSE"}}, 4),
        ({"VAR_POISSON": {}, "ERR": {}}, 16),
    ],
)
def test_an_error_plane_says_what_it_holds(tmp_path, helpers, variance):
    fours = np.full((8, 8), 4.0)
    save_parts(
        tmp_path / "a.fits", [("DATA", 1, fours), *((k, 1, fours, helpers[k]) for k in helpers)]
    )
    assert (np.asarray(io.read_variance(tmp_path / "a.fits")) == variance).all()


@pytest.mark.parametrize(
    ("own", "primary", "bad"),
    [({}, {}, [1, 2, 32]), ({}, {"TELESCOP": "JWST"}, [1]), ({"MP_DETECTED": 5}, {}, [1, 2])],
)
@pytest.mark.filterwarnings("ignore:Keyword name")
def test_bits_that_only_inform_mask_nothing(tmp_path, noise, own, primary, bad):
    flags = np.pad(np.array([[1, 2, 32]], "i4"), 4)
    parts = [("SCI", 1, noise(flags.shape)), ("MASK", 1, flags, own)]
    save_parts(tmp_path / "a.fits", parts, **primary)
    assert flags[io.read(tmp_path / "a.fits").images[0].mask].tolist() == bad


def test_what_is_passed_over_is_named(tmp_path, noise):
    data = noise((8, 8))
    save_parts(tmp_path / "a.fits", [("R", 1, data), ("MASK", 1, data), ("WAVE_486", 1, data)])
    file = io.read(tmp_path / "a.fits")
    assert file.images[0].mask is None
    assert [text.split(",")[0] for text in file.warnings] == ["MASK", "WAVE_486"]
