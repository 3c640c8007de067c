"""Scenes and the noises that real pictures have, for training and for benchmarks."""
