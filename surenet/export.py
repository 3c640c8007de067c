"""A network as a graph of tensor operations alone, for ONNX, ``torch.export`` and compilers."""

import copy
import os

import torch
from torch import Tensor, nn

from surenet.denoisers.denoiser import Denoiser
from surenet.denoisers.mixture import Mixture
from surenet.errors import InputError
from surenet.shrinkers.base import Subbands
from surenet.shrinkers.net import Net
from surenet.transforms import to_opponent
from surenet.transforms.symmetries import PASSES, View
from surenet.utils.atomic import atomic_path
from surenet.utils.devices import own_defaults


class Portable(nn.Module):
    """``model(image, sigma)`` for white noise, with no branch on any size or value.

    ``image`` is (batch, channel, row, column) and ``sigma`` (batch, 1, 1, 1). What depends on the
    pixels' values is left out: gaps, lone outliers, and grey saved as RGB.
    """

    opponent: Tensor

    def __init__(self, model: Denoiser) -> None:
        super().__init__()
        if not isinstance(model.shrinker, Net):
            raise InputError(f"only method 'net' is exported, not {model.shrinker.method!r}")
        if isinstance(model, Mixture):
            raise InputError("model 'best' is not exported, only its networks 'gray' and 'color'")
        self.net, self.passes = copy.deepcopy(model.shrinker).cpu().float(), model.passes
        self.register_buffer("opponent", to_opponent(torch.eye(3)[None])[0])
        self.eval()

    def forward(self, image: Tensor, sigma: Tensor) -> Tensor:
        # The offset goes first, as in ``frame.prepare``, to keep float32 precise enough.
        x = (image - image.mean((2, 3), keepdim=True)) / sigma.where(sigma > 0, 1)
        rotation = self._rotation(image.shape[1])
        x = torch.einsum("oc,nchw->nohw", rotation, x)
        x = x.reshape(-1, self.net.channels, *image.shape[2:])
        removed = torch.stack([self._one_pass(x, view) for view in PASSES[: self.passes]]).mean(0)
        return image - sigma * torch.einsum("oc,nohw->nchw", rotation, removed.reshape(image.shape))

    def _rotation(self, channels: int) -> Tensor:
        """Three channels go to opponent colour, and any other number stay as they are."""
        index = torch.arange(channels, device=self.opponent.device)
        rows = self.opponent.index_select(0, index % 3).index_select(1, index % 3)
        return rows.where(index.max() == 2, (index[:, None] == index).to(rows.dtype))

    def _one_pass(self, x: Tensor, view: View) -> Tensor:
        """As in ``denoiser``, with indices in place of borders that depend on the size."""
        transform, (rows, columns) = self.net.transform, x.shape[2:]
        for axis, size, shift in (2, rows, view.down), (3, columns, view.right):
            blocks = (size + shift + transform.period - 1) // transform.period
            index = torch.arange(blocks * transform.period, device=x.device) - shift
            twice = torch.full_like(index, 2 * size)  # ONNX has no remainder by a varying number.
            index = index % twice
            x = x.index_select(axis, torch.minimum(index, twice - 1 - index))
        x = view.applied(x, 2)
        lows, details = transform.analyse(-x if view.negated else x)
        shrunk = self.net(Subbands(details, lows))
        removed = [old - new for old, new in zip(details, shrunk.details, strict=True)]
        x = transform.synthesise(lows[-1] - shrunk.lows[-1], removed, x.shape[2:])
        x = view.undone(-x if view.negated else x, 2)
        for axis, size, shift in (2, rows, view.down), (3, columns, view.right):
            x = x.index_select(axis, torch.arange(size, device=x.device) + shift)
        return x


@own_defaults()
def exported(model: Denoiser) -> torch.export.ExportedProgram:
    """``Portable(model)`` for any batch, rows and columns, and if it is grey for any channels."""
    free = torch.export.Dim.DYNAMIC
    axes = (0, 2, 3) if model.color else (0, 1, 2, 3)
    # A length of 1 would be taken for a constant, at the coarsest level too.
    period = model.transform.period
    example = torch.zeros(2, 3, 4 * period + 1, 6 * period + 3), torch.ones(2, 1, 1, 1)
    shapes = dict.fromkeys(axes, free), {0: free}
    with torch.no_grad():
        return torch.export.export(Portable(model), example, dynamic_shapes=shapes, strict=False)


@own_defaults()
def write_onnx(model: Denoiser, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write ``Portable(model)``, once onnxruntime gives ``model``'s result at another size."""
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError:
        raise InputError('export needs an extra: pip install ".[onnx]"') from None
    program = torch.onnx.export(
        exported(model), input_names=["image", "sigma"], output_names=["denoised"], verbose=False
    )
    assert program is not None
    graph = program.model.graph
    for value in *graph.inputs, *graph.outputs:
        assert value.shape is not None
        for axis, name in enumerate("NCHW"):
            if value.shape.is_dynamic(axis):
                value.shape[axis] = name
    for node in graph.all_nodes():  # Each holds a stack trace, with the paths of this machine.
        node.metadata_props.clear()
    image = torch.randn(1, model.shrinker.channels, 45, 38, generator=torch.Generator())
    image, sigma = image + torch.arange(38) / 2, torch.ones(1, 1, 1, 1)
    with atomic_path(path, overwrite) as scratch, torch.no_grad():
        program.save(scratch, external_data=False)
        session = onnxruntime.InferenceSession(scratch, providers=["CPUExecutionProvider"])
        (result,) = session.run(None, {"image": image.numpy(), "sigma": sigma.numpy()})
        if not (torch.from_numpy(result) - model(image, 1.0)).abs().max() < 1e-2:
            raise InputError("onnxruntime does not give this model's result; nothing was written")
