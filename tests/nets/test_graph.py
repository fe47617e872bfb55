import pytest
from layer_cases import batch_norm, conv, crop_data, fc, layer, pool

from patchface import InputError
from patchface.nets.costs import multiply_adds, parameters
from patchface.nets.deploy import embedding_graph, feature_blob
from patchface.nets.graph import build_graph
from patchface.nets.prototxt import active_layers, parse_net
from patchface.nets.schema import TEST, TRAIN, NetState

INPUT = layer("Input", "input_param { shape { dim: 10 dim: 4 dim: 9 dim: 7 } }", "", "x")


def last_node(body):
    return build_graph(parse_net(INPUT + body).layer).nodes[-1]


def test_costs_worked_by_hand():
    node = last_node(conv("kernel_size: 3 stride: 2 group: 2", outputs=6))
    assert node.outputs[0].shape == (10, 6, 4, 3)
    assert parameters(node) == 6 * 2 * 3 * 3 + 6
    assert multiply_adds(node) == 6 * 2 * 3 * 3 * 4 * 3


@pytest.mark.parametrize(("mode", "extent"), [("", (5, 4)), ("round_mode: FLOOR", (4, 3))])
def test_pooling_rounds_up_unless_told(mode, extent):
    assert last_node(pool(f"kernel_size: 2 stride: 2 {mode}")).outputs[0].shape[2:] == extent


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (layer("ReLU", "", "typo"), "no earlier layer gives its bottom 'typo'"),
        (conv("kernel_size: 11"), "nothing is left"),
        (conv("kernel_size: 3 group: 3"), "do not divide into 3 groups"),
        (conv("kernel_size: 3 stride: 0"), "must be positive"),
        (crop_data(5, 0, 3, 3), "outside the input"),
        (fc(2**31 - 1), "more than Caffe allows"),
        (fc(2) + fc(2), "another layer gives its top"),
        (fc(2, top="a") + layer("Eltwise", "", "x a"), "differ in shape"),
        ("layer { name: 3 }", "line 2"),
    ],
)
def test_a_broken_net_is_refused_with_its_cause(body, message):
    with pytest.raises(InputError, match=message):
        last_node(body)


def test_rules_choose_the_layers_of_a_phase():
    rules = {
        "both": "",
        "train": "include { phase: TRAIN }",
        "untrained": "exclude { phase: TRAIN }",
        "staged": 'include { stage: "late" min_level: 1 }',
    }
    net = parse_net("".join(layer("ReLU", rule, top=name) for name, rule in rules.items()))
    assert [x.name for x in active_layers(net, TRAIN)] == ["both", "train"]
    late = NetState(stage=["late"], level=1)
    assert [x.name for x in active_layers(net, TEST, late)] == ["both", "untrained", "staged"]


def test_an_embedding_ends_before_the_classifier_and_uses_stored_statistics():
    body = batch_norm(top="a", settings="use_global_stats: false") + fc(5, "a", "feature")
    head = fc(99, "feature", "scores") + layer("Softmax", "", "scores", "prob")
    graph = embedding_graph(parse_net(INPUT + body + head))
    assert (feature_blob(graph).name, feature_blob(graph).shape) == ("feature", (1, 5))
    assert graph.nodes[1].layer.batch_norm_param.use_global_stats
