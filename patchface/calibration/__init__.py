"""Fitting a model's scorers and thresholds, and quantising its networks."""
