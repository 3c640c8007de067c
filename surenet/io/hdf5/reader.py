"""Reading HDF5. Each dataset that is shaped like an image is one, wherever its values lie."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from surenet.errors import InputError
from surenet.io import ngff, roles
from surenet.io.hdf5 import layouts
from surenet.io.hdf5.blocks import Hdf5Array
from surenet.io.image import Image, ImageFile
from surenet.io.nodata import stated_nodata
from surenet.io.scenes import calibration


def read(path: Path) -> ImageFile:
    file = ImageFile(path, "HDF5", [])
    with h5py.File(path) as source:
        if layouts.is_imaris(source):
            layouts.read_imaris(source, file)
        elif layouts.is_big_data_viewer(source):
            layouts.read_big_data_viewer(source, file)
        else:
            _read_datasets(dict([("", source), *_walk(source, "", {source.id}, file)]), file)
    if not file.images:
        why = file.skipped[0] if file.skipped else "give a file with an array of pixels"
        raise InputError(f"no dataset in it is an image; {why}")
    return file


def _walk(group: Any, prefix: str, seen: set[Any], file: ImageFile) -> Iterator[tuple[str, Any]]:
    """Each object once, with its path. h5py's own walk does not follow links to other files."""
    for key in group:
        name, link, node = prefix + key, group.get(key, getlink=True), group.get(key)
        if node is None and isinstance(link, h5py.ExternalLink):
            file.skipped.append(
                f"{name} is left out: it links to {link.filename}, which is missing"
            )
        if node is None or node.id in seen:
            continue
        seen.add(node.id)
        yield name, node
        if isinstance(node, h5py.Group):
            yield from _walk(node, f"{name}/", seen, file)


def _read_datasets(nodes: dict[str, Any], file: ImageFile) -> None:
    if any(node.attrs for node in nodes.values()):
        file.native_names.append("other HDF5 attributes")
    others = []
    for name, node in nodes.items():
        if not isinstance(node, h5py.Dataset):
            continue
        if not roles.is_image(node):
            others.append(f"/{name}")
        elif roles.names_labels(name):
            file.skipped.append(roles.taken_for_labels(name))
        else:
            file.parts += [path for path in _holders(name, node) if not path.samefile(file.path)]
            file.images.append(_image(file.path, name, node))
    if others:
        more = f" and {len(others) - 5:,} more" if len(others) > 5 else ""
        file.native_names.append(f"the datasets {' '.join(others[:5])}{more}")


def _holders(name: str, dataset: h5py.Dataset, depth: int = 0) -> set[Path]:
    """The files with a dataset's values. For one that is missing, HDF5 would give blank frames."""
    own = Path(dataset.file.filename)
    found = {own}
    sources = dataset.virtual_sources() if dataset.is_virtual and depth < 8 else ()
    for file_name, inner in {(source.file_name, source.dset_name) for source in sources}:
        if "%b" in file_name + inner:  # A pattern: the dataset is as long as the files that exist.
            continue
        # HDF5 looks beside the file, in the working folder, and for files that were moved along.
        places = own.parent / file_name, Path(file_name), own.parent / Path(file_name).name
        path = own if file_name == "." else next(filter(Path.is_file, places), None)
        if path:
            with h5py.File(path) as holder:
                if (part := holder.get(inner)) is not None:
                    found |= {path, *_holders(name, part, depth + 1)}
                    continue
        raise InputError(
            f"the virtual dataset {name} takes frames from {inner} in {file_name}, which is "
            "missing; put that file beside it"
        )
    return found


def _image(path: Path, name: str, dataset: h5py.Dataset) -> Image:
    data, stated = Hdf5Array(path, name, dataset), dataset.attrs
    names = _texts(stated.get("DIMENSION_LABELS", ()))
    if "axistags" in stated:  # As ilastik writes them.
        names = [axis["key"] for axis in json.loads(stated["axistags"])["axes"]]
    axes = ngff.letters(names) if len(names) == data.ndim else None
    # Fiji's HDF5 plugin began this attribute, which lists Z, Y and X.
    sizes = dict(zip("XYZ", np.ravel(stated.get("element_size_um", ()))[::-1], strict=False))
    channels = _texts(stated.get("channel_names", ()))
    if len(channels) != dict(zip(axes or "", data.shape, strict=False)).get("C", 1):
        channels = []
    image = Image(data, axes, name, calibration(sizes, None, channels))
    image.nodata = stated_nodata(stated, dataset.fillvalue, data.dtype)
    return image


def _texts(values: Any) -> list[str]:
    return [
        x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in np.ravel(values)
    ]
