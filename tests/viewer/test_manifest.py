"""What holds without napari."""

import re
from importlib.resources import files

import pytest

from surenet.io.formats import FORMATS
from surenet.viewer.source import axes_of


def test_the_manifest_offers_every_format():
    offered = re.findall(r'"\*(\.[^"]+)"', (files("surenet.viewer") / "napari.yaml").read_text())
    assert {suffix for format in FORMATS for suffix in format.suffixes} - set(offered) == set()


@pytest.mark.parametrize(
    ("labels", "viewer_labels", "rgb", "expected"),
    [
        ("-2,-1", "-2,-1", True, "YXS"),
        ("-4,-3,-2,-1", "0,1,2,3", False, "QZYX"),
        ("-3,-2,-1", "Time (s),y,x", False, "TYX"),
        ("z,channel,y,x", "t,t,t,t", False, "ZCYX"),
        ("y,x,c", ",,", False, "YXC"),
        ("t,time,-2,-1", ",,,", False, "TZYX"),
    ],
)
def test_axes_come_from_the_labels(labels, viewer_labels, rgb, expected):
    assert axes_of(labels.split(","), viewer_labels.split(","), rgb) == expected
