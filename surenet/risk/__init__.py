"""Stein's unbiased risk estimate, and what is solved with it."""
