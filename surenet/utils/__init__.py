"""Plumbing that knows nothing of noise: atomic writes, axes, devices, seeds and tiling."""
