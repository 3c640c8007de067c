"""The GPU path on a simulated device, which computes on the CPU and is as strict as Apple's MPS."""

import re
from functools import cache
from importlib.resources import files

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import surenet

MPS = torch.device("mps")
MOVES = {torch.Tensor.to, torch.Tensor.cpu}


def on_device(x):
    return getattr(x, "simulated", False)


class Operators(TorchDispatchMode):
    """Notes the name of each operator that runs."""

    def __init__(self, names):
        super().__init__()
        self.names = names

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.add(operator.name().removeprefix("aten::"))
        return operator(*args, **kwargs or {})


class Device(TorchFunctionMode):
    """Marks the tensors that would be on the device, and refuses what the device would."""

    def __init__(self):
        super().__init__()
        self.operators = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function is torch.Tensor.__deepcopy__:  # It copies the mark too.
            return function(*args)
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        there, name = any(map(on_device, tensors)), getattr(function, "__name__", "")
        if name == "__get__" and there:
            answers = {"device": MPS, "is_cpu": False, "is_mps": True}
            if function.__self__.__name__ in answers:
                return answers[function.__self__.__name__]
        if name == "__set__" and function.__self__.__name__ == "data":  # How a module is moved.
            args[0].simulated = on_device(args[1])
            return function(*args)
        if function in MOVES:
            return self.moved(function, args, kwargs)
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]) == MPS, "cpu"
        elif there:
            assert name not in ("numpy", "__array__"), "a tensor on the device went to NumPy"
            # Indices and single numbers may come from the CPU, and a copy may go either way.
            if name in ("copy_", "__setitem__", "__getitem__", "_has_compatible_shallow_copy_type"):
                there = on_device(args[0])
            else:
                left = [x.shape for x in tensors if x.ndim and not on_device(x)]
                assert not left, f"{name} got a tensor that was left on the CPU"
        if not there:
            return function(*args, **kwargs)
        with Operators(self.operators):
            return tree_map_only(torch.Tensor, self.marked, function(*args, **kwargs))

    def moved(self, function, args, kwargs):
        x, *others = args
        there = on_device(x) and function is not torch.Tensor.cpu
        for other in (*others, kwargs.get("device")):
            if isinstance(other, torch.Tensor):
                there = on_device(other)
            elif isinstance(other, str | torch.device):
                there = torch.device(other) == MPS
        others, kwargs = tree_map_only((str, torch.device), lambda _: "cpu", (others, kwargs))
        result = function(x, *others, **kwargs)
        result = result.clone() if there != on_device(x) else result
        return self.marked(result) if there else result

    @staticmethod
    def marked(x):
        assert x.dtype != torch.float64, "the device has no float64"
        x.simulated = True
        return x


@pytest.fixture
def device(monkeypatch):
    # Cached as the real one is: torch looks for its __wrapped__.
    monkeypatch.setattr(torch.backends.mps, "is_available", cache(lambda: True))
    return Device()


def with_mps_kernels(names):
    """Those of the operators that MPS can run, by torch's own table of them."""
    table = (files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text()
    entries = {entry.split("(")[0]: entry for entry in table.split("\n- func: ")}

    def runs(name):
        entry = entries[name]
        if re.search(r"^    .*\b(MPS|Composite\w+)\b.*:", entry, re.MULTILINE):
            return True
        delegate = re.search(r"structured_delegate: (\S+)", entry)
        return runs(delegate[1]) if delegate else "dispatch:" not in entry

    return set(filter(runs, names))


def test_the_simulation_refuses_a_tensor_that_was_left_behind(device):
    with device, pytest.raises(AssertionError, match="left on the CPU"):
        torch.ones(3).to("mps").exp() + torch.ones(3)
    assert with_mps_kernels({"add.Tensor", "mkldnn_max_pool2d"}) == {"add.Tensor"}


def _lattice(scene):
    return 128 + 60 * np.sin(np.indices(scene.shape).sum(0) * 0.9)


RUNS = {
    "best": (lambda scene: scene, {"model": "best"}),
    "colour": (lambda scene: np.dstack([scene, scene.T, scene[::-1]]), {"axes": "YXS"}),
    "safeguards": (_lattice, {"sigma": 20}),
    "faint": (lambda scene: scene / 100, {"sigma": 20}),
    "counts": (lambda scene: scene, {"noise": "poisson-gaussian:gain=2,read=10"}),
    "correlated": (lambda scene: scene, {"noise": "correlated:sigma=20,width=0.6"}),
    "movie": (lambda scene: np.stack([scene] * 4), {"axes": "TYX", "model": "fast"}),
    "list": (lambda scene: scene, {"model": ["fast", "gray"]}),
    "fitted": (lambda scene: scene, {"method": "bump"}),
    "adapted": (lambda scene: scene, {"adapt": 2}),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_device_gives_the_result_of_the_cpu_with_operators_that_mps_has(name, device, scene, rng):
    subject, options = RUNS[name]
    noisy = torch.tensor(rng.normal(subject(scene), 20)).float()
    options = {"return_report": True} | options
    expected = surenet.denoise(noisy, device="cpu", **options)[0]
    with device:
        result = surenet.denoise(noisy.to("mps"), **options)[0]
    assert on_device(result) and len(device.operators) > 10
    np.testing.assert_allclose(result, expected, atol=0.05)
    assert device.operators == with_mps_kernels(device.operators)
