"""Timings beside Caffe and other peers. `make bench` runs them."""
