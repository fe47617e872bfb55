"""Functions that tests call inside Caffe's own Python. They take and return plain values."""

import multiprocessing
import os
import pickle
import sys
import tempfile
from pathlib import Path

import caffe
import numpy as np
from caffe.proto import caffe_pb2
from google.protobuf import text_format


def _net(text, phase=caffe.TEST):
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        return caffe.Net(file.name, phase)


def descriptor():
    return caffe_pb2.DESCRIPTOR.serialized_pb


def blob_shapes(paths):
    """Load each net in both phases, or each solver with its nets."""
    shapes = {}
    for path in paths:
        if "solver" in Path(path).name:
            text_format.Merge(Path(path).read_text(), caffe_pb2.SolverParameter())
            net = caffe.get_solver(path).net
        else:
            net = caffe.Net(path, caffe.TEST)
        shapes[path] = {name: tuple(blob.shape) for name, blob in net.blobs.items()}
        shapes[path]["parameters"] = sum(
            blob.count for layer in net.layers if layer.type != "BatchNorm" for blob in layer.blobs
        )
        shapes[path]["types"] = [layer.type for layer in net.layers]
        del net
    return shapes


def randomised(nets):
    """For each (text, path): save random weights; return three inputs and their last blobs."""
    results = []
    for text, path in nets:
        caffe.set_random_seed(1)
        net, random = _net(text), np.random.RandomState(1)
        for layer in net.layers:
            for index, blob in enumerate(layer.blobs):
                if layer.type == "BatchNorm":
                    blob.data[...] = random.uniform(
                        *[(-1, 1), (3, 9), (3, 4)][index], blob.data.shape
                    )
                elif index or layer.type not in ("Convolution", "InnerProduct"):
                    blob.data[...] += random.normal(0, 0.1, blob.data.shape)
        net.save(path)
        data = net.blobs[net.inputs[0]].data
        inputs, outputs = random.normal(0, 1, (3, *data.shape[1:])).astype("f"), []
        for face in inputs:
            data[...] = face
            net.forward()
            outputs.append(list(net.blobs.values())[-1].data.ravel().tolist())
        results.append((inputs.tolist(), outputs))
    return results


def embedded(text, weights, faces, feature):
    net = _net(text)
    net.copy_from(weights)
    net.blobs[net.inputs[0]].reshape(*np.shape(faces))
    net.blobs[net.inputs[0]].data[...] = faces
    net.forward()
    return net.blobs[feature].data.reshape(len(faces), -1).tolist()


def gradients(text, inputs, weights, checked, passes=1, phase="TRAIN"):
    """The blobs of one pass, and the gradient of its loss by backward and by finite differences.

    `checked` names an input, a layer whose weights are given, or nothing.
    """
    net = _net("force_backward: true\n" + text, getattr(caffe, phase))
    blobs = {name: net.blobs[name] for name in inputs}
    blobs.update({name: net.params[name][0] for name in weights})
    values = {name: np.array(value, "f") for name, value in {**inputs, **weights}.items()}

    def loss():
        for name, value in values.items():
            blobs[name].data[...] = value
        outputs = net.forward()
        return sum(float(x.sum()) * net.blob_loss_weights[name] for name, x in outputs.items())

    numeric = np.zeros(values[checked].shape if checked else 0)
    for index in np.ndindex(*numeric.shape):
        for step in (1e-2, -1e-2):
            kept = values[checked][index]
            values[checked][index] += step
            numeric[index] += loss() / (2 * step)
            values[checked][index] = kept
    if checked in inputs:
        blobs[checked].diff[...] = 7  # what an earlier pass left must not leak into this one
    for _ in range(passes):
        loss()
        net.backward()
    return {
        "numeric": numeric.tolist(),
        "analytic": checked and blobs[checked].diff.tolist(),
        "blobs": {name: blob.data.tolist() for name, blob in net.blobs.items()},
        "diffs": {name: net.params[name][0].diff.tolist() for name in weights},
    }


def first_loss(solver):
    """After one step."""
    solver = caffe.get_solver(solver)
    solver.step(1)
    net = solver.net
    return sum(float(net.blobs[x].data.sum()) * net.blob_loss_weights[x] for x in net.outputs)


def filled(text, name):
    caffe.set_random_seed(1)
    net = _net(text)
    return net.params[name][0].data.ravel().tolist()


def first_batch(text):
    net = _net(text)  # which owns the arrays' memory
    return {name: x.tolist() for name, x in net.forward().items()}


def _answer(folder, directory, function, arguments):
    os.chdir(directory)
    log = os.open(Path(folder, "log"), os.O_WRONLY | os.O_CREAT)
    os.dup2(log, 1)
    os.dup2(log, 2)
    Path(folder, "answer").write_bytes(pickle.dumps(globals()[function](*arguments)))


if __name__ == "__main__":
    # Importing caffe takes a second, and a failed check aborts, so each call gets a fork.
    while sys.stdin.buffer.peek(1):
        child = multiprocessing.Process(target=_answer, args=pickle.load(sys.stdin.buffer))
        child.start()
        child.join()
        print(child.exitcode, flush=True)
