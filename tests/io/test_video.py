"""Video, against PyAV, which also makes the clips."""

import os
import pickle
from fractions import Fraction

import av
import numpy as np
import pytest
from scipy import ndimage

from surenet import io
from surenet.errors import InputError, SurenetWarning

COLOUR = {"color_range": 1, "colorspace": 1, "color_primaries": 1, "color_trc": 1}


@pytest.fixture
def frames():
    rough = np.random.default_rng(0).normal(0, 1, (12, 32, 48, 3))
    smooth = ndimage.gaussian_filter(rough, (1, 1.5, 1.5, 0))
    return (128 + 25 * smooth / smooth.std()).round().astype("u1")


def save(path, frames, codec, format, times=None, extras=None, sound="aac", **options):
    if codec == "libx265":  # It can crash on frames smaller than its blocks.
        frames = frames.repeat(2, 1).repeat(2, 2)
    with av.open(path, "w") as output:
        video = output.add_stream(codec, 25, options)
        video.height, video.width = frames.shape[1:3]
        video.pix_fmt = format
        if times:
            video.time_base = video.codec_context.time_base = Fraction(1, 1000)
        for name, value in COLOUR.items() if "yuv4" in format else ():
            setattr(video.codec_context, name, value)
        audio = sound and output.add_stream(sound, 8000, layout="mono")
        if extras:
            extras(output, video)
        for at, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame = frame.reformat(format=format, dst_colorspace=1 if "yuv4" in format else None)
            frame.pts = times[at] if times else at
            frame.time_base = Fraction(1, 1000 if times else 25)
            output.mux(video.encode(frame))
        output.mux(video.encode())
        if audio:
            tone = av.AudioFrame.from_ndarray(
                np.sin(np.arange(3800, dtype="f4"))[None], "flt", "mono"
            )
            tone.sample_rate, tone.pts = 8000, 0
            output.mux(audio.encode(tone) + audio.encode())
    return path


def decoded(path, format=None):
    with av.open(path) as container:
        return [frame.reformat(format=format) for frame in container.decode(video=0)]


def pixels(path, format="rgb24"):
    return np.array([frame.to_ndarray() for frame in decoded(path, format)], float)


def planes(path):
    """The stored bytes, without the padding of the rows."""
    with av.open(path) as container:
        raw = av.CodecContext.create("rawvideo", "w")
        old = container.streams.video[0]
        raw.width, raw.height, raw.pix_fmt = old.width, old.height, old.pix_fmt
        raw.time_base = old.time_base
        return [bytes(packet) for frame in container.decode(old) for packet in raw.encode(frame)]


def sound(path):
    with av.open(path) as container:
        return [(bytes(p), p.pts * p.time_base) for p in container.demux(audio=0) if p.size]


def copy(source, name=None, error=0.0):
    file, target = io.read(source), source.with_name(name or f"out{source.suffix}")
    made = {"software": "surenet"}
    with io.create(target, like=file, error=error, provenance=made) as (sink,):
        sink[...] = np.asarray(file.images[0].data)
    assert io.read(target).provenance == made
    return target


@pytest.mark.parametrize(
    ("suffix", "codec", "format", "options"),
    [
        (".mkv", "ffv1", "bgr0", {}),
        (".mkv", "ffv1", "yuv420p", {}),
        (".mkv", "ffv1", "yuv422p10le", {}),
        (".mkv", "ffv1", "gbrp12le", {}),
        (".mkv", "ffv1", "yuva444p", {}),
        (".avi", "ffv1", "gray16le", {}),
        (".avi", "rawvideo", "bgr24", {}),
        (".avi", "huffyuv", "yuv422p", {}),
        (".mov", "png", "rgb48be", {}),
        (".mp4", "libx264", "yuv420p", {"qp": "0"}),
        (".mp4", "libx264rgb", "rgb24", {"qp": "0"}),
        (".mp4", "libx265", "yuv420p10le", {"x265-params": "lossless=1:log-level=none"}),
    ],
)
def test_a_lossless_video_comes_back_bit_for_bit(tmp_path, frames, suffix, codec, format, options):
    if codec == "ffv1":
        frames = frames[:, :31, :45]
    track = "pcm_s16le" if suffix == ".avi" else "aac"
    source = save(tmp_path / f"a{suffix}", frames, codec, format, sound=track, **options)
    target = copy(source, error=100)
    assert decoded(target)[0].format.name == decoded(source)[0].format.name
    if format == "bgr0":
        np.testing.assert_array_equal(pixels(target), frames)
    else:
        assert planes(target) == planes(source)
    assert sound(target) == sound(source)


@pytest.mark.parametrize("format", ["yuv444p", "yuv444p10le", "yuvj444p", "bgr0"])
def test_colours_follow_the_matrix_and_the_range(tmp_path, frames, format):
    codec, options = ("libx264", {"qp": "0"}) if "yuv" in format else ("ffv1", {})
    (image,) = io.read(save(tmp_path / "a.mkv", frames, codec, format, **options)).images
    assert (image.axes, image.calibration["frame_interval"]) == ("TYXS", 0.04)
    np.testing.assert_allclose(image.data / (1023 / 255 if "10" in format else 1), frames, atol=3)


def test_video_without_colour_is_grey(tmp_path, frames):
    source = save(tmp_path / "a.mkv", frames[..., [0, 0, 0]], "ffv1", "yuv420p")
    np.testing.assert_allclose(io.read(source).images[0].data, frames[..., 0], atol=1)
    assert planes(copy(source)) == planes(source)


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_times_tags_and_sound_are_kept(tmp_path, frames, suffix):
    def extras(output, video):
        output.metadata["title"] = "Zellkern ü"
        video.set_display_rotation(90)
        video.codec_context.sample_aspect_ratio = Fraction(4, 3)

    times = [0, 30, 70, 100, 180, 210, 250, 290, 300, 370, 400, 440]
    source = save(tmp_path / f"a{suffix}", frames, "libx264", "yuv420p10le", times, extras)
    target = copy(source, error=100)
    old, new = decoded(source), decoded(target)
    assert [frame.time for frame in new] == [frame.time for frame in old]
    assert {name: getattr(new[0], name) for name in COLOUR} == COLOUR
    assert (new[0].format.name, new[0].rotation) == ("yuv420p10le", 90)
    assert sound(target) == sound(source)
    with av.open(target) as container, av.open(source) as original:
        assert container.metadata["title"] == "Zellkern ü"
        aspects = [each.streams.video[0].sample_aspect_ratio for each in (container, original)]
        assert aspects[0] == aspects[1]


@pytest.mark.parametrize("error", [10, 60])
@pytest.mark.parametrize(
    ("suffix", "codec", "format"),
    [
        (".mp4", "libx264", "yuv420p"),
        (".avi", "libx264", "yuv444p"),
        (".avi", "mjpeg", "yuvj422p"),
        (".mov", "libx265", "yuv420p"),
    ],
)
def test_encoding_costs_under_half_a_decibel(tmp_path, frames, suffix, codec, format, error):
    options = {"x265-params": "log-level=none"} if codec == "libx265" else {}
    source = save(tmp_path / f"a{suffix}", frames, codec, format, sound=None, **options)
    target = copy(source, error=error)
    old, new = (io.read(path).images[0].data for path in (source, target))
    assert 0 < np.mean((new - old) ** 2) < error * (10**0.05 - 1)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_a_large_video_is_read_and_written_in_any_order(tmp_path, frames, request, suffix):
    source = save(tmp_path / f"a{suffix}", frames, "libx264", "yuv420p", sound=None, g="4")
    whole = io.read(source).images[0].data
    request.getfixturevalue("streaming")
    file = io.read(source)
    lazy = pickle.loads(pickle.dumps(file.images[0].data))
    assert isinstance(lazy, io.LazyArray)
    for key in np.s_[9:11], np.s_[5:6], np.s_[2:7, 3:20, 5:9, 1:], np.s_[11:], np.s_[:4, 1:]:
        np.testing.assert_array_equal(lazy[key], whole[key])
    with io.create(tmp_path / f"b{suffix}", like=file) as (sink,):
        for key in np.s_[6:, :, 20:], np.s_[:6, :, 20:], np.s_[:6, :, :20]:
            sink[key] = whole[key]
        assert len(list(tmp_path.glob(".surenet-*/*/*"))) == 6  # The others are encoded.
        sink[6:, :, :20] = whole[6:, :, :20]
    assert np.abs(pixels(tmp_path / f"b{suffix}") - pixels(source)).mean() < 0.5


def test_cover_art_is_left_out(tmp_path, frames):
    def extras(output, _):
        output.add_attachment("cover.jpg", "image/jpeg", b"OLD PICTURE")
        output.add_attachment("still.bin", "application/octet-stream", b"OLD PICTURE")
        output.metadata["COVERART"] = "OLD PICTURE"

    source = save(tmp_path / "a.mkv", frames, "ffv1", "bgr0", extras=extras)
    with pytest.warns(SurenetWarning, match="cover art"):
        assert b"OLD PICTURE" not in copy(source).read_bytes()


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi"])
@pytest.mark.parametrize("colour", [False, True])
def test_a_stack_becomes_a_lossless_video(tmp_path, frames, suffix, colour):
    data = frames if colour else frames[..., 0].astype("u2") * 200
    with pytest.warns(SurenetWarning, match="25 frames a second"):
        io.write(tmp_path / f"a{suffix}", data, axes="TYXS"[: data.ndim])
    found = pixels(tmp_path / f"a{suffix}", "rgb24" if colour else "gray16le")
    np.testing.assert_array_equal(found, data)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
@pytest.mark.parametrize("share", [0, 0.02, 0.6])
def test_a_truncated_video_gives_one_line(tmp_path, frames, capfd, suffix, share):
    path = save(tmp_path / f"a{suffix}", frames, "libx264", "yuv420p", sound=None, qp="0")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match="copy or export"):
        io.read(path)
    assert capfd.readouterr() == ("", "")


def test_what_a_container_cannot_hold_is_refused_on_entry(tmp_path, frames):
    file = io.read(save(tmp_path / "a.mkv", frames, "ffv1", "bgr0", sound="flac"))
    for name, dtype, cause in ("b.mov", None, "write a .mkv"), ("b.mkv", "u2", "leave out --dtype"):
        with (
            pytest.raises(InputError, match=cause),
            io.create(tmp_path / name, like=file, dtype=dtype),
        ):
            pytest.fail("the work began")
    assert os.listdir(tmp_path) == ["a.mkv"]
