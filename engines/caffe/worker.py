"""Embeds faces inside pycaffe's own Python: float32 faces on stdin, embeddings on stdout."""

import os
import sys

import caffe
import numpy as np


def main(prototxt: str, weights: str, feature: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing a layer prints can be taken for an embedding
    net = caffe.Net(prototxt, caffe.TEST, weights=weights)
    face = net.blobs[net.inputs[0]].data
    while True:
        pixels = sys.stdin.buffer.read(face.nbytes)
        if len(pixels) < face.nbytes:
            return
        face[...] = np.frombuffer(pixels, np.float32).reshape(face.shape)
        net.forward()
        answers.write(net.blobs[feature].data.tobytes())
        answers.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
