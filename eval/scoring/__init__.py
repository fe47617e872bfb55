"""Scorers and thresholds, and how they are fitted."""
