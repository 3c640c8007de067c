"""HDF5, with the layouts of BigDataViewer and Imaris, through h5py."""

from surenet.io.hdf5.reader import read

__all__ = ["read"]
