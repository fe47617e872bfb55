"""Jinja templates: one for each architecture, built from the macros in parts/."""
