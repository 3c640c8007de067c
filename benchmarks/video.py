"""The gain, the flicker and the cost of encoding, on colour clips with noise of sigma 15.

    python benchmarks/video.py FOLDER_OF_CLEAN_FRAMES

A moving clip is the frames' centres, and a still one repeats the first. Flicker is the rms change
between successive frames of the still clip. All errors are in RGB, against the clean clip in the
same pixel format.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import av
import numpy as np

import surenet
from surenet import io

SIGMA = 15
CODINGS = {
    "FFV1, RGB": (".mkv", "ffv1", "bgr0", {}),
    "H.264, 4:2:0, CRF 14": (".mp4", "libx264", "yuv420p", {"crf": "14"}),
}


def save(path, frames, codec, format, options):
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, 25, options)
        (stream.height, stream.width), stream.pix_fmt = frames.shape[1:3], format
        for frame in frames.round().clip(0, 255).astype("u1"):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        output.mux(stream.encode())
    return path


def load(path):
    return np.asarray(io.read(path).images[0].data, float)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("--side", type=int, default=96)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    moving = np.asarray(io.read_sequence(arguments.frames).images[0].data, float)
    top, left = ((length - arguments.side) // 2 for length in moving.shape[1:3])
    moving = moving[:, top : top + arguments.side, left : left + arguments.side]
    clips = {"moving": moving, "still": np.broadcast_to(moving[0], moving.shape)}
    options = {"model": arguments.model}

    print("| Source | Clip | Gain, dB | Encoding costs, dB | Flicker, of frames alone |")
    print("|---|---|---|---|---|")
    for coding, (suffix, codec, format, settings) in CODINGS.items():
        for name, clip in clips.items():
            with tempfile.TemporaryDirectory() as folder:
                folder = Path(folder)
                clean = load(save(folder / "clean.mkv", clip, "ffv1", format, {}))
                noisy = np.random.default_rng(0).normal(clip, SIGMA)
                source = save(folder / f"noisy{suffix}", noisy, codec, format, settings)
                surenet.denoise_file(source, folder / f"result{suffix}", **options)
                noisy, result = load(source), load(folder / f"result{suffix}")
            exact = result if codec == "ffv1" else surenet.denoise(noisy, axes="TYXS", **options)
            before, after, best = (np.mean((x - clean) ** 2) for x in (noisy, result, exact))
            flicker = ""
            if name == "still":
                alone = surenet.denoise(noisy, axes="TYXS", stack="off", **options)
                flicker = f"{np.diff(result, axis=0).std() / np.diff(alone, axis=0).std():.2f}"
            gain, cost = 10 * np.log10([before / after, after / best])
            print(f"| {coding} | {name} | {gain:.1f} | {cost:.2f} | {flicker} |", flush=True)


if __name__ == "__main__":
    main()
