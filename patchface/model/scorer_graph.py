"""A calibrated scorer and its guard as ONNX models, so that any runtime can give its verdicts."""

from onnx import ModelProto, TensorProto, helper

from patchface.engines.onnx.builder import Builder
from patchface.eval.scoring.cascade import CalibratedScorer
from patchface.eval.scoring.guard import NEAREST, Directions, Guard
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
    return _of_pairs(builder, calibrated.width, score, "score")


def guard_graph(guard: Guard) -> ModelProto:
    """From the same to `bar`."""
    builder = Builder()
    op, floats = builder.op, builder.floats
    (a, weak_a), (b, weak_b) = (_directions(builder, guard.directions, side) for side in "ab")
    middle, signs = op("LpNormalization", op("Add", a, b), axis=1), []
    for rows in (guard.filters, guard.centres):
        nearest = op("TopK", op("MatMul", middle, floats(rows.T)), builder.integers([NEAREST]))
        builder.nodes[-1].output.append(f"{nearest}/indices")
        signs.append(op("ReduceMean", nearest, axes=[1]))
    joined = op("Concat", *signs, op("Min", weak_a, weak_b), axis=1)
    bar = op("Add", op("MatMul", joined, floats(guard.weights[:, None])), floats(guard.offset))
    return _of_pairs(builder, int(guard.directions.widths.sum()), bar, "bar")


def _of_pairs(builder: Builder, width: int, value: str, name: str) -> ModelProto:
    builder.nodes.append(helper.make_node("Identity", [value], [name]))
    return builder.model(
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, ["N", width]) for x in "ab"],
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", 1]),
    )


def _directions(builder: Builder, directions: Directions, features: str) -> tuple[str, str]:
    op, floats, views = builder.op, builder.floats, int(directions.views)
    parts, start = [], 0
    for width in directions.widths.tolist():
        part = builder.reshape(
            builder.cut(features, [start], [width], [1]), [-1, views, width // views]
        )
        parts.append(op("ReduceSum", part, builder.integers([1]), keepdims=0))
        start += width
    rows = op("Concat", *(op("LpNormalization", x, axis=1) for x in parts), axis=1)
    lengths = op("Log", op("Concat", *(op("ReduceL2", x, axes=[1]) for x in parts), axis=1))
    mean, spread = map(floats, directions.lengths)
    shortfall = op("ReduceMean", op("Div", op("Sub", mean, lengths), spread), axes=[1])
    centred = op("LpNormalization", op("Sub", rows, floats(directions.mean)), axis=1)
    return centred, op("Relu", op("Sub", shortfall, floats(1)))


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
