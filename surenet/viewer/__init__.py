"""The napari plugin. ``napari.yaml`` names its reader and its panel.

napari imports this package at every start, so it imports nothing itself.
"""
