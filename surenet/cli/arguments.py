"""The command line."""

import argparse
from typing import NoReturn

from surenet import __version__

_DTYPES = ("uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64")
_AXES = "axis letters such as TZCYX or YXS, in place of the file's own"
_NOISE = (
    "a kind to estimate (gaussian, poisson, poisson-gaussian, speckle, rician, correlated, "
    "correlated-poisson-gaussian), a kind with values (poisson-gaussian:gain=2,offset=100,read=3), "
    "variance-map:file=FILE, or a JSON file from inspect"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"surenet: error: {message}; see '{self.prog} --help'\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="surenet", description="Denoise images without ever seeing a clean one.")
    parser.add_argument("--version", action="version", version=f"surenet {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        # An abbreviated flag would stop working when a longer one is added.
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    denoise = command("denoise", "denoise files, folders or patterns")
    add = denoise.add_argument
    add("inputs", nargs="+", metavar="INPUT")
    add("-o", "--output", help="a file or a folder (default: NAME_denoised beside the input)")
    _add_method(denoise)
    add("--dtype", choices=_DTYPES, metavar="TYPE", help=f"the output's type: {', '.join(_DTYPES)}")
    add("--mask", metavar="FILE", help="an image that is not zero where pixels must stay unchanged")
    add("--recursive", action="store_true", help="take subfolders too, and mirror them in -o")
    add("--overwrite", action="store_true", help="replace existing files")
    add("--skip-existing", action="store_true", help="pass over inputs whose output is up to date")
    add("--json", action="store_true", help="print each report as one line of JSON")
    add("--report", metavar="FILE", help="write an HTML page about the result, or all of them")
    add("--summary", metavar="FILE", help="write a CSV table with a row for each file")
    add("--residual", metavar="FILE", help="write what was removed, as floats")
    add("--error-map", metavar="FILE", help="write each pixel's estimated rms error, as floats")
    add("--sequence", action="store_true", help="take a folder of numbered frames as one movie")
    add("--scheduler", metavar="ADDRESS", help="run the tiles on a dask.distributed cluster")

    add = command(
        "inspect", "show an image's axes, calibration and estimated noise, or a model's recipe"
    ).add_argument
    add("input", metavar="INPUT", help="an image, a checkpoint, or gray, color or fast")
    add("--plot", metavar="FILE", help="draw a model's shrinkage curves, as PNG, SVG or PDF")
    add("-o", "--output", metavar="FILE", help="write the findings as JSON, which --noise accepts")
    add("--noise", default="auto", metavar="KIND", help="the kind of noise to fit (default: auto)")
    add("--axes", help=_AXES)
    add("--overwrite", action="store_true", help="replace an existing file")
    add("--json", action="store_true", help="print JSON")

    evaluate = command("evaluate", "measure PSNR and SSIM, with simulated noise or references")
    add = evaluate.add_argument
    add("folder", metavar="FOLDER", help="clean images, or a folder with noisy/ and reference/")
    add("--references", metavar="FOLDER", help="clean images named like the noisy ones in FOLDER")
    _add_method(evaluate)
    add("--blind", action="store_true", help="add the stated noise, but have it estimated")
    add("--peak", type=float, help="the peak of PSNR (default: the type's, or a float's range)")
    add("--json", action="store_true", help="print JSON")

    add = command(
        "calibrate", "measure a camera's gain, offset and read noise in each pixel"
    ).add_argument
    add("darks", metavar="DARKS", help="a stack, or a folder of frames, taken without light")
    add("flats", nargs="*", metavar="FLATS", help="the same under even light, one for each level")
    add("-o", "--output", required=True, metavar="FILE", help="a JSON file, which --noise accepts")
    add("--gain", type=float, help="the units that one photon adds, if there are no flats")
    add("--overwrite", action="store_true", help="replace existing files")

    add = command("export", "write a model as ONNX, for images of any size").add_argument
    add("model", metavar="MODEL", help="gray, color, fast, or a checkpoint")
    add("-o", "--output", required=True, metavar="FILE", help="the .onnx file")
    add("--overwrite", action="store_true", help="replace an existing file")

    add = command("train", "train a model on noisy images").add_argument
    add("config", metavar="CONFIG", help="a TOML file, or a shipped one's name such as finetune")
    add("overrides", nargs="*", metavar="key=value")
    return parser


def _add_method(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--sigma", type=float, help="the deviation of white Gaussian noise, in the file's units")
    add("--noise", help=_NOISE)
    add("--method", default="auto", help="auto, net, mlp, bump, sparse-em, prior-free or soft")
    add("--model", help="gray, color, fast, best, or a checkpoint")
    add("--transform", help="swt (stationary) or dwt (decimated)")
    add("--wavelet", help="an orthogonal PyWavelets name, such as haar or sym8")
    add("--levels", type=int, help="the depth of the transform (default: 4)")
    add("--strength", type=float, default=1.0, help="below 1 leaves grain; up to 5 smooths more")
    add("--luma", type=float, default=1.0, help="a further strength for brightness noise alone")
    add("--chroma", type=float, default=1.0, help="a further strength for colour noise alone")
    add("--mosaic", default="auto", help="auto, none, or a Bayer pattern: RGGB, BGGR, GRBG, GBRG")
    add("--stack", help="auto uses the other planes; off, the default for .mrcs, keeps them apart")
    add("--channels", help="apart, or together for spectral, lifetime and multi-dye data")
    add("--keep-flux", type=float, metavar="RADIUS", help="keep sums over apertures this wide")
    add("--adapt", type=int, default=0, metavar="STEPS", help="fine-tune on the image itself")
    add("--despike", action="store_true", help="also remove hot pixels and cosmic rays")
    add("--axes", help=_AXES)
    add("--tile", type=int, help="the side of a tile; it sets the memory, not the result")
    add("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps")
    add("--precision", help="auto (default), or float32 for the same result on any processor")
    add("--seed", type=int, default=0, help="fixes all random draws (default: 0)")
