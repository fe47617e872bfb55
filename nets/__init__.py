"""Caffe's file formats, read into one checked graph with shapes and costs."""
