import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.graphs import TO, assert_close, hetero, random_hetero
from torch_geometric_cagcn import CAGCN, AddCIRWeights
from torch_geometric_cagcn.data import RandomUserSplit, synthetic_graph
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.ops import use_backend
from torch_geometric_cagcn.training import Trainer, TrainSettings, softmax


@pytest.mark.parametrize("num_layers", [0, 1, 2, 3])
@pytest.mark.parametrize(
    ("loss", "batch_size"), [("bpr", 8), ("bpr", 200), ("softmax", 1)]
)
@pytest.mark.real_device
def test_fast_steps_equal_plain_autograd(
    device, num_layers, loss, batch_size, monkeypatch
):
    monkeypatch.setattr(softmax, "_LOGITS_PER_BLOCK", 50)
    data = AddCIRWeights()(random_hetero(30, 40).to(device))
    model = CAGCN(30, 40, 21, num_layers, alpha=torch.rand(num_layers + 1) + 0.1)
    settings = TrainSettings(loss=loss, batch_size=batch_size, l2=0.1, num_negatives=16)
    trainer = Trainer(model.to(device).double(), settings)
    state, plain = trainer.start(), copy.deepcopy(model)
    fast, slow = trainer.objective(data), Trainer(plain, settings).objective(data)
    optimizer = torch.optim.Adam(plain.parameters(), lr=0.01)

    for batch in fast.batches(torch.manual_seed(0))[:3]:
        optimizer.zero_grad()
        expected = slow.loss(batch)
        expected.backward()
        assert_close(fast.gradient(batch)[1], plain.embedding.weight.grad, atol=1e-12)
        optimizer.step()
        assert_close(trainer.step(fast, batch, state, 0.01), expected)
        assert_close(model.embedding.weight, plain.embedding.weight)


@pytest.mark.parametrize("loss", ["bpr", "softmax"])
def test_a_portable_step_never_waits_for_its_device(loss):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            used.add(operation)
            return operation(*args, **kwargs or {})

    used, trainer = (
        set(),
        Trainer(CAGCN(30, 40), TrainSettings(loss=loss, batch_size=8)),
    )
    with use_backend("portable"):
        state, objective = (
            trainer.start(),
            trainer.objective(AddCIRWeights()(random_hetero(30, 40))),
        )
        first, second, *_ = objective.batches(torch.manual_seed(0))
        trainer.step(objective, first, state, 0.01)  # Also prepares the graph.
        with Recorder():
            trainer.step(objective, second, state, 0.01)
    waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    # Indexing has that tag for the sake of masks, which a step does not use.
    assert {str(op) for op in used if waits & set(op.tags)} == {"aten.index.Tensor"}


def test_an_epoch_of_bpr_has_each_pair_once_with_an_unseen_item(device):
    data = random_hetero(30, 40).to(device)
    objective = Trainer(
        CAGCN(30, 40, gamma=0).to(device), TrainSettings(batch_size=64)
    ).objective(data)
    objective.avoid = torch.stack([torch.arange(30), torch.full((30,), 5)])
    users, liked, other = torch.cat(
        objective.batches(torch.manual_seed(0)), dim=1
    ).tolist()
    seen = {(u, i + 30) for u, i in data[TO].edge_index.T.tolist()}
    assert sorted(zip(users, liked, strict=True)) == sorted(seen)
    assert not seen & set(zip(users, other, strict=True))
    assert 35 not in other


def fitted(data, seed=0, device="cpu", **changes):
    model = CAGCN(data["user"].num_nodes, data["item"].num_nodes, 16, 2).to(device)
    options = {"lr": 0.03, "epochs": 12, "eval_every": 2, "batch_size": 1024} | changes
    return model, Trainer(model, TrainSettings(seed=seed, **options)).fit(data)


@pytest.mark.parametrize("loss", ["bpr", "softmax"])
@pytest.mark.real_device
def test_learns_communities(device, loss):
    train, _, test = RandomUserSplit(0, 0.2)(synthetic_graph(300, 400, 6000))
    model, _ = fitted(train, device=device, loss=loss, num_negatives=128)
    lists = model.recommend(AddCIRWeights()(train.to(device)))[0].cpu()
    scores = ranking_metrics(lists, test)
    assert scores.mean()["recall@20"] > 4 * scores.chance["recall@20"].mean()


def test_one_seed_gives_one_result_at_any_thread_count(set_threads):
    data, tables, before = synthetic_graph(300, 400, 12_000), [], None
    for threads, seed in ((1, 0), (2, 0), (1, 1)):
        set_threads(threads)
        model = CAGCN(300, 400, 16)
        before = torch.get_rng_state()
        Trainer(model, TrainSettings(epochs=1, seed=seed)).fit(data)
        assert torch.get_rng_state().equal(before)
        tables.append(model.embedding.weight)
    assert tables[0].equal(tables[1])
    assert not tables[0].equal(tables[2])


def test_the_transform_sees_validation_edges_only_for_the_refit():
    data, sizes = random_hetero(30, 40), []

    def transform(graph):
        sizes.append(graph[TO].num_edges)
        return AddCIRWeights(L=2)(graph)

    Trainer(CAGCN(30, 40), TrainSettings(epochs=1, num_val=0.3), transform).fit(data)
    assert sizes[0] == pytest.approx(0.7 * sizes[1], rel=0.1)
    assert sizes[1] == data[TO].num_edges


def test_stops_early_and_keeps_the_best_weights():
    data, model = AddCIRWeights()(random_hetero()), CAGCN(9, 13)
    recalls, tables = iter([0.1, 0.3, 0.2, 0.3, 0.9]), []

    def validate():
        tables.append(model.embedding.weight.clone())
        return {"recall@20": next(recalls)}

    state = Trainer(model, TrainSettings(eval_every=2, patience=4)).run(data, validate)
    assert (state.best_epoch, state.epoch) == (4, 8)
    assert model.embedding.weight.equal(tables[1])


def test_learns_gamma():
    model = CAGCN(30, 40, gamma=torch.nn.Parameter(torch.ones(70)))
    Trainer(model, TrainSettings(epochs=2)).fit(random_hetero(30, 40))
    assert (model.gamma != 1).any()


def test_a_user_with_every_item_is_passed_over():
    pairs = torch.tensor([[0, 0, 0, 1], [0, 1, 2, 0]])
    _, history = fitted(hetero(pairs, 2, 3), num_val=0)
    assert 0 < history[-1]["loss"] < history[0]["loss"]


def test_a_nan_loss_stops_the_run(device):
    with pytest.raises(ValueError, match="lower the learning rate"):
        fitted(random_hetero(30, 40), device=device, lr=1e30)


def test_progress_goes_to_stderr(capsys, monkeypatch):
    monkeypatch.setattr("torch_geometric_cagcn.progress._DELAY_SECONDS", 0)
    Trainer(CAGCN(90, 140), TrainSettings(epochs=2), progress=True).fit(
        random_hetero(90, 140)
    )
    out, err = capsys.readouterr()
    assert out == ""
    assert "CIR (jc, L=1)" in err
    assert "epoch 0.0/2 [00:00<" in err


@pytest.mark.parametrize(
    "options", [{"loss": "mse"}, {"lr": 0}, {"epochs": 0}, {"seed": -1}, {"num_val": 1}]
)
def test_bad_settings(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        TrainSettings(**options)
