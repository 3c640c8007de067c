"""Deciding how the planes of a stack help each other, from trials on a few windows."""

import math
from dataclasses import replace

import torch

from surenet.pipeline.apply import Plan
from surenet.pipeline.groups import Group
from surenet.pipeline.planes import Window
from surenet.pipeline.sampling import Sample, take_sample
from surenet.stacks import choice
from surenet.stacks.methods import BLINKS, METHODS
from surenet.stacks.stack import Stack
from surenet.utils.seeds import seeded

STACK_BYTES = 2**27
"""The pixels of one tile of a stack. Several such arrays are held at once."""
_TYPICAL_TILE = 640**2  # A larger plane is cut in space, so it does not shorten the windows.
_FEWEST_FRAMES, _LEAST_DEPTH = 32, 64  # For the long methods: in the movie, and in a window.
# The methods are tried on a few windows of this side, with this many planes.
_TRIAL_SIDE, _TRIAL_PLANES, _TRIAL_FRAMES = 64, 12, 128
_CANDIDATES = 12


@torch.no_grad()
def with_stack_method(plan: Plan, group: Group, seed: int) -> Plan:
    """``plan`` with the stack method of the least risk, if any is better than none."""
    planes, generator = group.sample.planes, seeded(seed)
    pixels = _CANDIDATES * min(planes.depth, _TRIAL_PLANES) * _TRIAL_SIDE**2
    sample = take_sample(planes, pixels, _TRIAL_SIDE, _TRIAL_PLANES, whole=False)
    windows = sample.windows
    stacks = [
        Stack.of(*sample.load(plan.noise, i), plan.level, plan.rgb) for i in range(len(windows))
    ]
    probes = [stack.probe(generator) for stack in stacks]
    if choice.share_noise(stacks, probes):
        group.found.warnings.append("the planes share their noise, so each is denoised alone")
        return plan
    if choice.are_unrelated(stacks, probes):
        # Crowded blinks on an empty ground leave the frames nothing in common either.
        if not choice.are_blinking(stacks, probes):
            return plan
        return replace(plan, stack_method=BLINKS, depth=min(METHODS[BLINKS].depth, planes.depth))
    names = [
        name
        for name, method in METHODS.items()
        if name != BLINKS
        and (planes.depth >= _FEWEST_FRAMES or not method.long)
        and (planes.repeats > 1 or method.runs == 1)
    ]
    # Two windows, or as many as four where that is little beside the work to come.
    total = planes.runs * planes.depth * math.prod(planes.size)
    count = min(4, 2 + total // 10**8) * max(1, _TRIAL_PLANES // planes.depth)
    order = sorted(range(len(windows)), key=lambda i: -choice.liveliness(stacks[i]))
    trials = [_trial(plan, group, windows[i]) for i in order[:count]]
    plain = replace(plan, luma=1.0, chroma=1.0)
    name, blend = choice.choose(names, trials, plain.noise_in_combinations, plain.alone, generator)
    if name == "off":
        return plan
    depth = METHODS[name].depth
    if METHODS[name].long:
        plane = min(math.prod(planes.size), _TYPICAL_TILE) * planes.channels * planes.dtype.itemsize
        depth = min(depth, max(_LEAST_DEPTH, STACK_BYTES // plane))
    return replace(plan, stack_method=name, blend=blend, depth=min(depth, planes.depth))


def _trial(plan: Plan, group: Group, window: Window) -> choice.Trial:
    """``window`` with the planes before and after it, and with its repeats."""
    planes, own = group.sample.planes, window.planes

    def stack(windows: list[Window]) -> Stack:
        loaded = Sample(planes, windows, list(map(planes.read, windows))).load(plan.noise)
        return replace(Stack.of(*loaded, plan.level, plan.rgb), runs=len(windows))

    def around(place: int, length: int, size: int) -> range:
        start = max(0, min(place - length // 2, size - length))
        return range(start, min(start + length, size))

    frames = around((own.start + own.stop) // 2, _TRIAL_FRAMES, planes.depth)
    long = stack([window._replace(planes=slice(frames.start, frames.stop))])
    short = slice(own.start - frames.start, own.stop - frames.start)
    if planes.repeats == 1:
        return choice.Trial(long, short)
    # Half the repeats that the method will have show whether they help, at half the cost.
    place = window.run % planes.repeats
    near = around(place, max(method.runs for method in METHODS.values()) // 2, planes.repeats)
    repeats = stack([window._replace(run=window.run - place + other) for other in near])
    return choice.Trial(long, short, repeats, place - near.start)
