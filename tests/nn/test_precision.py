"""Autocast and half precision."""

import copy

import pytest
import torch

from tests.graphs import REV, TO, assert_close, random_hetero, random_undirected
from torch_geometric_cagcn import (
    CAGCN,
    AddCIRFeatures,
    AddCIRWeights,
    CAGCNConv,
    LightCAGCN,
)
from torch_geometric_cagcn.nn import PathScore
from torch_geometric_cagcn.ops import use_backend
from torch_geometric_cagcn.training import Trainer, TrainSettings

SIZE = 70, 40
both_types = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
both_paths = pytest.mark.parametrize("backend", ["compiled", "portable"])


@both_types
@both_paths
def test_autocast_changes_no_weight_feature_or_list(dtype, backend):
    data, models = random_hetero(*SIZE), [CAGCN(*SIZE, 8), PathScore(sharpen=0.3)]
    data[TO].edge_label_index = data[TO].edge_index[:, :50]

    def results():
        graph = AddCIRFeatures()(AddCIRWeights(L=2)(data))
        found = [graph[TO].edge_weight, graph[TO].edge_label_attr, models[0](graph)]
        for model in models:
            for count in (1, 4, 5, 63, 64, 70):
                found += model.recommend(graph, torch.arange(count), k=5)
        return found

    with use_backend(backend):
        with torch.autocast("cpu", dtype):
            found = results()
        assert all(map(torch.equal, found, results()))


@both_types
@both_paths
@pytest.mark.parametrize("loss", ["bpr", "softmax"])
@pytest.mark.parametrize("by_autograd", [False, True])
def test_autocast_changes_no_training_run(dtype, backend, loss, by_autograd):
    tables = []
    for enabled in (False, True):
        model = CAGCN(*SIZE, 8)
        if by_autograd:
            model.convs[0].register_forward_hook(lambda *_: None)
        settings = TrainSettings(loss=loss, epochs=2, lr=0.05, max_val_users=20)
        with use_backend(backend), torch.autocast("cpu", dtype, enabled):
            Trainer(model, settings).fit(random_hetero(*SIZE))
        tables.append(model.embedding.weight)
    assert_close(*tables)


class Projected(torch.nn.Module):
    """Only its layer learns, and under autocast its two sides differ in type."""

    def __init__(self):
        super().__init__()
        self.users, self.items = torch.eye(SIZE[0]), torch.randn(SIZE[1], 16)
        self.layer = torch.nn.Linear(SIZE[0], 16)

    def get_embedding(self, data):
        return self.layer(self.users), self.items


@both_types
@pytest.mark.parametrize("loss", ["bpr", "softmax"])
def test_a_layer_learns_under_autocast(dtype, loss):
    torch.manual_seed(0)
    model, losses = Projected(), []
    settings = TrainSettings(loss=loss, epochs=10, lr=0.05, eval_every=1)
    for enabled in (False, True):
        with torch.autocast("cpu", dtype, enabled):
            history = Trainer(model, settings).fit(random_hetero(*SIZE), refit=False)
        losses.append([record["loss"] for record in history])
    assert losses[0][-1] < losses[0][0] - 0.1
    assert_close(*losses, atol=0.02)


class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def forward(self, ratio, symmetric):
        gate = self.layer(torch.stack([ratio, symmetric], dim=1)).sigmoid()
        return symmetric + ratio * gate.flatten()


# Raw CIR lies above, or below, all that half precision holds.
extreme_scales = pytest.mark.parametrize("scale", [1e7, 1e-9])


@extreme_scales
@pytest.mark.parametrize("fusion", ["sum", "replace", Gate()])
def test_half_models(scale, fusion):
    data, model = AddCIRWeights()(random_hetero(*SIZE)), CAGCN(*SIZE, 8, fusion=fusion)
    right = torch.cat(model.get_embedding(data))
    data[TO].edge_weight *= scale
    data[REV].edge_weight *= scale
    found = torch.cat(copy.deepcopy(model).half().get_embedding(data))
    assert found.dtype == torch.float16
    assert_close(found, right, atol=2e-3)

    graph, light = data.to_homogeneous(), LightCAGCN(sum(SIZE), 8, 2, fusion=fusion)
    right = light.get_embedding(graph.edge_index, graph.edge_weight)
    half = copy.deepcopy(light).half()
    found = half.get_embedding(graph.edge_index, graph.edge_weight)
    assert_close(found, right, atol=2e-3)


@extreme_scales
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", ["plain", "hook", "compile", "vmap", "trace"])
def test_half_features(scale, way):
    data, conv = AddCIRWeights()(random_undirected()), CAGCNConv()
    x = torch.rand(2, data.num_nodes, 4, generator=torch.manual_seed(0))
    right, weight = conv(x, data.edge_index, data.edge_weight), data.edge_weight * scale

    def layer(x):
        return conv(x, data.edge_index, weight)

    if way == "hook":
        conv.register_message_forward_hook(lambda *_: None)
    elif way == "compile":
        layer = torch.compile(layer, backend="aot_eager", fullgraph=True)
    elif way == "vmap":
        layer = torch.func.vmap(layer)
    elif way == "trace":
        layer = torch.jit.trace(layer, x.half())
    found = layer(x.half())
    assert found.dtype == torch.float16
    assert_close(found, right, atol=1e-2)


@extreme_scales
def test_a_compiled_half_model(scale):
    data, model = AddCIRWeights()(random_hetero(*SIZE)), CAGCN(*SIZE, 8)
    right = model(data)
    data[TO].edge_weight *= scale
    data[REV].edge_weight *= scale
    found = torch.compile(model.half(), backend="aot_eager")(data)
    assert_close(found, right, atol=2e-3)


def test_a_layer_says_that_final_weights_need_no_gamma():
    with pytest.warns(UserWarning, match="have no effect"):
        CAGCNConv(gamma=2.0, normalize=False)
