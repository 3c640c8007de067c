"""``channels="together"``: the channels of axis C as one group, each still with its own noise."""

from dataclasses import replace

from surenet.errors import InputError
from surenet.estimation import Estimate
from surenet.noise import Noise, PerChannel
from surenet.noise.base import maps_of
from surenet.pipeline.groups import Group, joined_noise
from surenet.pipeline.sampling import PIXELS, take_sample

_MOST_CHANNELS = 256


def joined(groups: list[Group], stated: Noise | str) -> list[Group]:
    """One group in place of one for each channel. Colours are together as it is."""
    planes = groups[0].sample.planes
    axis, count = planes.axes.channels, len(groups)
    if axis is None or planes.data.shape[axis] == 1:
        return groups
    if planes.axes.samples is not None or planes.mosaic:
        raise InputError("channels cannot be together if each has colours too; leave them apart")
    if count > _MOST_CHANNELS:
        raise InputError(f"at most {_MOST_CHANNELS} channels can be together, not {count}")
    # Axis C takes the place of S, so that a plane is read with all of its channels.
    axes = replace(planes.axes, samples=axis, channels=None)
    planes = replace(planes, axes=axes, channel=0, samples=tuple(range(count)))
    noise: Noise = PerChannel([group.found.noise for group in groups])
    if not isinstance(stated, str) and maps_of(stated):
        noise = planes.own(stated)
    warnings = [warning for group in groups for warning in group.found.warnings]
    found = Estimate(noise, max(group.found.error for group in groups), warnings)
    sample = take_sample(planes, max(256**2, 3 * PIXELS // max(count, 3)))
    return [Group(sample, found, joined_noise(groups))]
