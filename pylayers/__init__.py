"""Layers that Caffe imports as flat modules: put this folder on PYTHONPATH."""
