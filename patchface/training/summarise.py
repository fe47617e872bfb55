"""`patchface summary`: a net as the paper's Tables 1 and 2 show it, with its costs."""

from dataclasses import dataclass, replace
from pathlib import Path

from patchface.files import StrPath
from patchface.files.errors import InputError
from patchface.gen.architectures import ARCHITECTURES
from patchface.nets import costs, geometry
from patchface.nets.graph import IMAGE_SOURCES, Graph, Node, build_graph
from patchface.nets.prototxt import active_layers, parse_net, read_net
from patchface.nets.schema import TEST, TRAIN, Message, choice

_INPUTS = ("Input", "MemoryData", *IMAGE_SOURCES)
_UNLISTED = ("Augment", "Dropout", "DummyData", "LookUp", "LRN")


@dataclass(frozen=True)
class Row:
    name: str
    kind: str
    window: str
    output: tuple[int, ...]
    """For one image, as the paper gives it: height, width, channels."""
    parameters: int
    multiply_adds: int


@dataclass(frozen=True)
class Summary:
    rows: list[Row]
    batch: int
    training_bytes: int

    @property
    def parameters(self) -> int:
        return sum(row.parameters for row in self.rows)

    @property
    def multiply_adds(self) -> int:
        return sum(row.multiply_adds for row in self.rows)

    def __str__(self) -> str:
        header = ["Name", "Type", "Filter, stride", "Output size", "Parameters", "Multiply-adds"]
        cells = [
            [x.name, x.kind, x.window, "×".join(map(str, x.output))]
            + [f"{count:,}" if count else "" for count in (x.parameters, x.multiply_adds)]
            for x in self.rows
        ]
        total = ["Total", "", "", "", f"{self.parameters:,}", f"{self.multiply_adds:,}"]
        widths = [max(map(len, column)) for column in zip(header, *cells, total, strict=True)]
        rule = ["-" * width for width in widths]
        lines = [
            "  ".join(f"{c:{side}{w}}" for c, side, w in zip(row, "<<<>>>", widths, strict=True))
            for row in (header, rule, *cells, rule, total)
        ]
        memory = f"{self.training_bytes / 1e9:.2f} GB at batch {self.batch}"
        return "\n".join([*map(str.rstrip, lines), f"Caffe's estimated training memory: {memory}"])


def summarise(net: StrPath) -> Summary:
    """Describe a prototxt, a folder's deploy.prototxt, or an architecture's training net."""
    definition = _definition(net)
    graph = build_graph(active_layers(definition, TRAIN))
    has_test_data = any(x.type in IMAGE_SOURCES for x in active_layers(definition, TEST))
    test = build_graph(active_layers(definition, TEST)) if has_test_data else None
    batch = next((x.outputs[0].shape[0] for x in graph.nodes if x.kind in _INPUTS), 1)
    return Summary(_rows(graph), batch, costs.caffe_training_bytes(graph, test))


def _definition(net: StrPath) -> Message:
    path = Path(net)
    if str(net) in ARCHITECTURES and not (path.is_file() or (path / "deploy.prototxt").exists()):
        from patchface.gen.render import render
        from patchface.gen.settings import Data, Settings

        files = render(ARCHITECTURES[str(net)], Settings(), Data(), Path()).files
        return parse_net(files["train_val.prototxt"])
    if nets := sorted(path.glob("nets/*/deploy.prototxt")):
        raise InputError(
            f"{path} has several nets. Name one: {', '.join(str(x.parent) for x in nets)}."
        )
    return read_net(path / "deploy.prototxt" if path.is_dir() else path)


def _rows(graph: Graph) -> list[Row]:
    """As in the paper, activations and normalisation count with the layer that they follow."""
    rows: list[Row] = []
    for node in graph.nodes:
        shape = node.outputs[0].shape[1:] if node.outputs else ()
        if rows and (node.in_place or node.kind in _UNLISTED or not shape):
            learned = 0 if node.kind in ("CentreLoss", "DummyData") else costs.parameters(node)
            if not costs.multiply_adds(node):
                rows[-1] = replace(rows[-1], parameters=rows[-1].parameters + learned)
                continue
        output = (*shape[1:], shape[0]) if len(shape) == 3 else (1, *shape)
        kind, window = _description(node)
        rows.append(
            Row(node.name, kind, window, output, costs.parameters(node), costs.multiply_adds(node))
        )
    return rows


def _description(node: Node) -> tuple[str, str]:
    if node.kind == "Convolution":
        kind, window = node.kind, geometry.convolution_window(node.layer, node.inputs[0].shape)
    elif node.kind == "Pooling":
        kind = f"Pooling {choice(node.layer.pooling_param, 'pool')}"
        window = geometry.pooling_window(node.layer, node.inputs[0].shape)
    elif node.kind in ("Crop", "CropData"):
        start, _ = geometry.crop_box(node.layer, node.input_shapes)
        return node.kind, f"at x {start[-1]}, y {start[-2]}"
    else:
        return node.kind, ""
    whole = node.layer.pooling_param.global_pooling
    stride = "all" if whole else "×".join(map(str, dict.fromkeys(window.stride)))
    return kind, f"{window.kernel[0]}×{window.kernel[1]}, {stride}"
