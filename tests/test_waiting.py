"""A training step never waits for its device, so a CUDA graph can record it."""

import weakref
from collections import Counter

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests import simulated_device
from tests.graphs import TO, assert_close, random_hetero, random_undirected
from torch_geometric_cagcn import CAGCN, AddCIRWeights, CAGCNConv, CAGCNNorm, LightCAGCN
from torch_geometric_cagcn.training import Trainer, TrainSettings

aten = torch.ops.aten
LOOPS = ("CAGCN", "final weights", "LightCAGCN", "two layers")
# Beside those that torch marks as having a result that depends on the data.
READS = {aten.equal, aten._local_scalar_dense, aten.is_nonzero}


class Waits(TorchDispatchMode):
    """Counts reads by the host, transfers, and copies of many indices."""

    def __init__(self, many):
        super().__init__()
        self.many, self.found = many, Counter()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        out, kwargs = op(*args, **(kwargs or {})), kwargs or {}
        tensors = [each for each in (*args, out) if isinstance(each, torch.Tensor)]
        places = {each.device.type for each in tensors if each.dim()}
        if all(each.is_cpu for each in tensors):
            return out
        if self._is_read(op, args, kwargs, out) or len(places) > 1:
            self.found[str(op)] += 1
        if op.overloadpacket in (aten._to_copy, aten.clone, aten.cat, aten.copy_):
            is_index = out.dtype in (torch.int32, torch.int64)
            self.found["copy of indices"] += is_index and out.numel() >= self.many
        if "embedding_bag" in str(op):  # It would widen the narrower of the two.
            self.found["copy of indices"] += args[1].dtype != args[2].dtype
        return out

    def _is_read(self, op, args, kwargs, out):
        if op.overloadpacket is aten.index:
            return any(i is not None and i.dtype == torch.bool for i in args[1])
        if torch.Tag.dynamic_output_shape in op.tags:
            return kwargs.get("output_size") is None
        return op.overloadpacket in READS or (
            op is aten._to_copy.default and out.is_cpu
        )


def waits_of(step, many):
    step()
    with Waits(many) as waits:
        step()
    return dict(+waits.found)


@pytest.fixture
def accelerator(device):
    if device.type == "cpu":
        pytest.skip("the host is the device")
    return device


def loop(name, device):
    """A user's own step, which returns its loss; its module; and its graph."""
    torch.manual_seed(0)
    data = AddCIRWeights()(random_hetero(30, 40))
    pairs = data[TO].edge_index[:, :8].to(device)
    if name in ("CAGCN", "final weights"):
        data = (data if name == "CAGCN" else CAGCNNorm()(data)).to(device)
        model = CAGCN(30, 40, 8, normalize=name == "CAGCN").to(device)

        def loss():
            return model.recommendation_loss(*model(data, pairs).chunk(2), pairs[0])
    else:
        data = data.to_homogeneous().to(device)
        model, conv = LightCAGCN(70, 8, 2).to(device), CAGCNConv()
        edges = data.edge_index, data.edge_weight

        def loss():
            if name == "LightCAGCN":
                return model(edges[0], pairs, edges[1]).square().sum()
            return conv(conv(model.embedding.weight, *edges), *edges).square().sum()

    def step():
        model.zero_grad()
        found = loss()
        found.backward()
        return found.detach()

    return step, model, data


def test_the_count_sees_what_it_should(accelerator):
    index = torch.arange(50).to(accelerator)
    for wait in index.unique, index.cpu, index.int, index.sum().item:
        assert waits_of(wait, 50)
    assert waits_of(lambda: index[index > 3], 50)


@pytest.mark.parametrize("name", LOOPS)
def test_a_users_own_step_waits_for_nothing(accelerator, name):
    step, _, data = loop(name, accelerator)
    assert waits_of(step, data.num_edges // 2) == {}


@pytest.mark.parametrize("loss", ["bpr", "softmax"])
def test_the_trainers_step_waits_for_nothing(accelerator, loss):
    data = AddCIRWeights()(random_hetero(30, 40)).to(accelerator)
    settings = TrainSettings(loss=loss, batch_size=8, num_negatives=8)
    trainer = Trainer(CAGCN(30, 40, 8).to(accelerator), settings)
    objective, state = trainer.objective(data), trainer.start()
    batch = objective.batches(torch.Generator())[0]
    found = waits_of(lambda: trainer.step(objective, batch, state, settings.lr), 24)
    assert found == {}


def test_an_edit_in_place_is_seen_without_a_comparison(accelerator):
    step, _, data = loop("two layers", accelerator)
    before = step()
    data.edge_weight[::2] *= 5
    edited = step()
    fresh, _, same_data = loop("two layers", accelerator)
    same_data.edge_weight[::2] *= 5
    assert_close(edited, fresh())
    assert not torch.isclose(edited, before)


@pytest.mark.parametrize("name", LOOPS)
def test_weights_may_change_unseen_as_under_all_reduce(device, name):
    step, _, data = loop(name, device)
    before = step()
    fresh, _, same_data = loop(name, device)
    for store in *data.edge_stores, *same_data.edge_stores:
        store.edge_weight.data[::2] *= 5
    assert_close(step(), fresh())
    assert not torch.isclose(step(), before, rtol=1e-7, atol=0)


def test_a_final_weight_of_nan_spoils_only_its_target(device):
    edges = torch.tensor([[0, 1], [1, 0]]).to(device)
    weight, x = torch.tensor([torch.nan, 2]).to(device), torch.ones(2, 1).to(device)
    conv = CAGCNConv(normalize=False)
    for _ in range(2):
        assert conv(x, edges, weight).nan_to_num(-1).tolist() == [[2], [-1]]


def test_what_a_cuda_graph_has_recorded_outlives_other_graphs(monkeypatch):
    conv, x = CAGCNConv(), torch.ones(14, 2)
    first, *others = (AddCIRWeights()(random_undirected(14, seed)) for seed in range(5))
    with monkeypatch.context() as capturing:
        capturing.setattr(torch.cuda, "is_initialized", lambda: True)
        capturing.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        recorded = weakref.ref(conv.matrix(x, first.edge_index, first.edge_weight))
    evicted = weakref.ref(conv.matrix(x, others[0].edge_index, others[0].edge_weight))
    for graph in others[1:]:
        conv(x, graph.edge_index, graph.edge_weight)
    conv.reset_parameters()
    assert recorded() is not None and evicted() is None


@pytest.mark.skipif(
    not simulated_device.IS_AVAILABLE, reason="it would stop a real one"
)
def test_the_device_stops_at_what_the_host_cannot_see():
    step, _, data = loop("two layers", simulated_device.NAME)
    step()
    data.edge_index.data[0, 0] += 1
    with pytest.raises(RuntimeError, match=r"without '\.data'"):
        step()
    _, model, data = loop("CAGCN", simulated_device.NAME)
    with pytest.raises(RuntimeError, match="outside the 30 by 40"):
        model(data, torch.tensor([[0], [40]]).to(simulated_device.NAME))


@pytest.mark.real_device
@pytest.mark.parametrize("name", LOOPS)
def test_a_step_under_bfloat16_autocast(device, name):
    step, model, _ = loop(name, device)
    expected, gradient = step(), model.embedding.weight.grad.clone()
    with torch.autocast(device.type, torch.bfloat16):
        assert_close(step(), expected, atol=1e-3)
    assert_close(model.embedding.weight.grad, gradient, atol=1e-3)


@pytest.mark.parametrize("name", LOOPS)
def test_a_cuda_graph_replays_a_step(device, name):
    if device.type != "cuda":
        pytest.skip("needs CUDA")
    step, model, _ = loop(name, device)
    table, graph = model.embedding.weight, torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        loss = step()
    gradient = table.grad
    table.detach().mul_(2)
    graph.replay()
    assert_close(loss, step())
    assert_close(gradient, table.grad)
