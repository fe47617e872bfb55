"""Architectures and recipes as data, rendered to prototxt."""
