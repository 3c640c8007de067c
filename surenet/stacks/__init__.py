"""Letting the planes of a movie or a volume help each other."""
