"""Timings beside Caffe and other peers. `make bench` runs them."""

import os

# These hold OpenBLAS to an older kernel than it would choose, which would slow our peers.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
