"""``denoise``: axes, noise, fit, tiles and report."""
