"""What training and ``adapt`` gain or lose on real noise, from the ``fast`` model.

python benchmarks/tuning.py REAL [CASE...]

REAL holds the folders w2s, fmd, cc15 and sidd, each with noisy/ and reference/; w2s also has
train/. References serve for the scores alone.
"""

import argparse
import json
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from measuring import machine, table

import surenet
from surenet.api.evaluation import Pair, real_pairs

CASES = ("w2s", "fmd", "cc15", "sidd", "counts")
COUNTS = 0.3


def scenes(real: Path, case: str) -> list[Pair]:
    folder = real / ("fmd" if case == "counts" else case)
    pairs = list(real_pairs(folder / "noisy", folder / "reference"))
    if case == "counts":
        rng = np.random.default_rng(0)
        rates = [COUNTS * pair.clean / pair.clean.mean() for pair in pairs]
        return [Pair(f"{i}", rng.poisson(x).astype("u2"), x, "YX") for i, x in enumerate(rates)]
    return [stretched(pair) for pair in pairs] if case == "w2s" else pairs


def stretched(pair: Pair) -> Pair:
    """Each W2S file has a stretch of its own, so the reference is fitted to the noisy frame."""
    line = np.polyfit(pair.clean.ravel().astype(float), pair.noisy.ravel().astype(float), 1)
    return replace(pair, clean=np.polyval(line, pair.clean.astype(float)))


def spread(pairs: list[Pair], count: int) -> list[Pair]:
    return pairs[:: max(1, len(pairs) // count)][:count]


def psnr(pair: Pair, **options: object) -> float:
    result = surenet.denoise(pair.noisy, axes=pair.axes, **options)
    peak = 255 if pair.noisy.dtype == np.uint8 else pair.clean.max()
    return 10 * np.log10(peak**2 / np.mean((result - pair.clean) ** 2))


def trained(real: Path, case: str, pairs: list[Pair], steps: int) -> surenet.Denoiser:
    """W2S has frames to train on. The others train on the noisy images that are scored."""
    data = {"images": [pair.noisy for pair in pairs], "axes": pairs[0].axes}
    with tempfile.TemporaryDirectory() as output:
        model = surenet.train(
            "finetune",
            **({"data": real / "w2s/train"} if case == "w2s" else data),
            init="fast",
            steps=steps,
            validate_every=max(1, steps // 2),
            output=output,
        )
        for line in Path(output, "metrics.jsonl").read_text().splitlines():
            print(case, {key: round(value, 4) for key, value in json.loads(line).items()})
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--steps", type=int, default=200, help="W2S always takes 500")
    parser.add_argument("--adapt", type=int, default=100, help="steps; 0 leaves it out")
    parser.add_argument("--scored", type=int, default=8, help="images that score the training")
    parser.add_argument("--adapted", type=int, default=2, help="images to adapt to")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", surenet.SurenetWarning)
    rows = {}
    for case in arguments.cases:
        pairs = scenes(arguments.real, case)
        steps = 500 if case == "w2s" else arguments.steps
        model = trained(arguments.real, case, spread(pairs, 12), steps)
        scored = spread(pairs, arguments.scored)
        start = {pair.name: psnr(pair, model="fast") for pair in scored}
        gains = [psnr(pair, model=model) - start[pair.name] for pair in scored]
        adapted = [
            psnr(pair, model="fast", adapt=arguments.adapt) - start[pair.name]
            for pair in (spread(scored, arguments.adapted) if arguments.adapt else [])
        ]
        rows[case] = [
            f"{fmean(start.values()):.2f}",
            f"{model.provenance['step']} of {steps}",
            f"{fmean(gains):+.2f}",
            f"{min(gains):+.2f}",
            ", ".join(f"{gain:+.2f}" for gain in adapted),
        ]
        print(case, rows[case], flush=True)
    header = "Start", "Step kept", "Training, mean", "Worst image", "Adapting, each image"
    table(f"PSNR in dB, and its change. {machine()}", header, rows)


if __name__ == "__main__":
    main()
