"""Empirical Bayes estimators on plain samples."""

__all__: list[str] = []
