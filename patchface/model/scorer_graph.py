"""A calibrated scorer as an ONNX model, so that any runtime can compute its scores."""

from onnx import ModelProto, TensorProto, helper

from patchface.engines.onnx.builder import Builder
from patchface.eval.scoring.cascade import CalibratedScorer
from patchface.eval.scoring.scorers import Scorer


def scorer_graph(calibrated: CalibratedScorer) -> ModelProto:
    """From `a` and `b`, each of N × D features, to `score`, of N × 1."""
    builder, scorer = Builder(), calibrated.scorer
    op, floats = builder.op, builder.floats
    a, b = (_reduced(builder, scorer, side) for side in "ab")
    if metric := scorer.metric:
        basis, own = floats(metric.basis), floats(metric.own)
        a, b = (op("MatMul", x, basis) for x in (a, b))
        terms = [op("Mul", op("MatMul", x, own), x) for x in (a, b)]
        terms.append(op("Mul", op("Mul", a, b), floats(metric.cross)))
        total = op("ReduceSum", op("Sum", *terms), builder.integers([1]))
        raw = op("Add", total, floats(metric.offset))
    elif scorer.name == "euclidean":
        raw = op("Neg", op("ReduceL2", op("Sub", a, b), axes=[1]))
    else:
        products = op("Mul", *(op("LpNormalization", x, axis=1) for x in (a, b)))
        raw = op("ReduceSum", products, builder.integers([1]))
    score = op("Add", op("Mul", raw, floats(calibrated.slope)), floats(calibrated.offset))
    builder.nodes.append(helper.make_node("Identity", [score], ["score"]))
    return builder.model(
        [
            helper.make_tensor_value_info(x, TensorProto.FLOAT, ["N", calibrated.width])
            for x in "ab"
        ],
        helper.make_tensor_value_info("score", TensorProto.FLOAT, ["N", 1]),
    )


def _reduced(builder: Builder, scorer: Scorer, features: str) -> str:
    op, floats = builder.op, builder.floats
    rows = op("Sub", features, floats(scorer.centre))
    if scorer.lengths is not None:
        parts, start = [], 0
        for width, length in zip(scorer.widths.tolist(), scorer.lengths, strict=True):
            part = op("LpNormalization", builder.cut(rows, [start], [width], [1]), axis=1)
            parts.append(op("Mul", part, floats(length)))
            start += width
        rows = op("Concat", *parts, axis=1)
    if pca := scorer.pca:
        rows = op("MatMul", op("Sub", rows, floats(pca.mean)), floats(pca.components))
    return rows
