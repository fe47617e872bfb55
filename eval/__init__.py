"""Verification protocols, scorers, metrics and reports: arrays in, results out."""
