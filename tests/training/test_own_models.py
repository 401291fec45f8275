"""The trainer on a user's own subclass, module, loss, optimiser and weights."""

import copy

import pytest
import torch
from torch.nn import Embedding, Module, Parameter

from tests.graphs import assert_close, random_hetero
from torch_geometric_cagcn import CAGCN, AddCIRWeights, CAGCNConv, CAGCNNorm, LightCAGCN
from torch_geometric_cagcn.nn import bpr_loss
from torch_geometric_cagcn.training import Trainer, TrainSettings
from torch_geometric_cagcn.training.store import RunStore

SIZE = 30, 40
SETTINGS = TrainSettings(epochs=3, eval_every=1, lr=0.05, batch_size=128, num_val=0.2)


def fitted(model, settings=SETTINGS, reset=True, **options):
    Trainer(model, settings, **options).fit(random_hetero(*SIZE), reset=reset)
    return copy.deepcopy(model.state_dict())


class OwnLoss(CAGCN):
    def recommendation_loss(self, pos, neg, *args):
        return (1 - pos + neg).relu().mean()


class OwnEmbedding(CAGCN):
    def get_embedding(self, data):
        return tuple(part.mul(5).tanh() for part in super().get_embedding(data))


class Rectified(CAGCNConv):
    def aggregate(self, inputs, index, ptr=None, dim_size=None):
        return super().aggregate(inputs.relu(), index, ptr, dim_size)


def changed(change):
    model = CAGCN(*SIZE, 8, 2)
    change(model)
    return model


MODELS = {
    "loss": lambda: OwnLoss(*SIZE, 8, 2),
    "embedding": lambda: OwnEmbedding(*SIZE, 8, 2),
    "layer": lambda: changed(
        lambda m: m.convs.register_module("0", Rectified(normalize=False))
    ),
    "layer's gamma": lambda: changed(
        lambda m: m.convs.register_module("1", CAGCNConv(3.0))
    ),
    "layer hook": lambda: changed(
        lambda m: m.convs[0].register_forward_hook(lambda *args: -args[2])
    ),
    "message hook": lambda: changed(
        lambda m: m.convs[1].register_message_forward_hook(lambda *args: -args[2])
    ),
    "gradient hook": lambda: changed(
        lambda m: m.embedding.weight.register_hook(lambda grad: -grad)
    ),
}


@pytest.mark.real_device
@pytest.mark.parametrize("name", MODELS)
def test_a_step_follows_the_models_own_code(device, name):
    data = AddCIRWeights()(random_hetero(*SIZE).to(device))
    model, plain = MODELS[name]().to(device), CAGCN(*SIZE, 8, 2).to(device)
    plain.load_state_dict(model.state_dict())
    objective, usual = (Trainer(m, SETTINGS).objective(data) for m in (model, plain))
    batch = objective.batches(torch.manual_seed(0))[0]
    objective.backward(batch), usual.backward(batch)

    users, items = batch[0], batch[1:].flatten() - SIZE[0]
    scores = model(data, torch.stack([users.repeat(2), items])).chunk(2)
    loss = model.recommendation_loss(*scores, users, items, SETTINGS.l2)
    table = model.embedding.weight
    assert_close(table.grad, torch.autograd.grad(loss, table)[0])
    assert not table.grad.allclose(plain.embedding.weight.grad, atol=1e-5)
    assert usual.is_analytic


def test_a_loss_that_is_not_called_earns_a_warning():
    with pytest.warns(UserWarning, match="does not call this model's 'recommendation"):
        fitted(OwnLoss(*SIZE, 8), TrainSettings(loss="softmax", epochs=1, num_val=0))


class Gate(Module):
    def __init__(self):
        super().__init__()
        self.logit = Parameter(torch.zeros(()))

    def forward(self, ratio, symmetric):
        return torch.lerp(symmetric, ratio, self.logit.sigmoid())


def test_a_learned_gamma_and_fusion_start_afresh():
    model = CAGCN(*SIZE, 8, 1, Parameter(torch.ones(70)), Gate())
    first = fitted(model)
    assert (first["gamma"] != 1).any() and first["fusion.logit"] != 0
    torch.testing.assert_close(fitted(model), first)
    model.reset_parameters()
    assert (model.gamma == 1).all() and model.fusion.logit == 0


def test_a_frozen_table_stays():
    model = CAGCN(*SIZE, 8, 1, Parameter(torch.ones(70)))
    table = model.embedding.weight.requires_grad_(False).clone()
    state = fitted(model)
    assert state["embedding.weight"].equal(table)
    assert (state["gamma"] != 1).any()


def test_a_warm_start():
    model, slow = CAGCN(*SIZE, 8), TrainSettings(epochs=1, lr=1e-6)
    table = torch.nn.init.normal_(model.embedding.weight).detach().clone()
    assert_close(fitted(model, slow, reset=False)["embedding.weight"], table, atol=1e-5)
    assert fitted(model, slow)["embedding.weight"].abs().max() < 0.3


class Factors(Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = (Embedding(count, 8) for count in SIZE)
        self.calls = set()

    def get_embedding(self, data):
        self.calls.add((self.training, torch.is_grad_enabled()))
        return self.users.weight, self.items.weight


@pytest.mark.parametrize("is_training", [True, False])
def test_validation_runs_in_evaluation_mode(is_training):
    model = Factors().train(is_training)
    fitted(model)
    assert model.calls == {(True, True), (False, False)}
    assert model.training is is_training


def test_an_own_loss_optimiser_and_callback():
    def loss(model, data, pairs, negatives):
        users, items = model.get_embedding(data)
        gaps = users[pairs[0]] * (items[pairs[1]] - items[negatives])
        return bpr_loss(gaps.sum(1), 0.0)

    settings, records = TrainSettings(epochs=2, l2=0, num_val=0), []
    options = {"optimizer": lambda parameters: torch.optim.SGD(parameters, 5.0)}
    own = fitted(
        Factors(),
        settings,
        loss=loss,
        callback=lambda _, r: records.append(r),
        **options,
    )
    torch.testing.assert_close(own, fitted(Factors(), settings, **options))
    assert not own["users.weight"].allclose(fitted(Factors(), settings)["users.weight"])
    assert [record["epoch"] for record in records] == [1, 2]


def test_a_resumed_fit_equals_an_unbroken_one(device, tmp_path, monkeypatch):
    def interrupt(model, record):
        if record["epoch"] == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(RunStore, "save_if_due", RunStore.save)
    data, file = random_hetero(*SIZE), tmp_path / "checkpoint.safetensors"
    with pytest.raises(KeyboardInterrupt):
        trainer = Trainer(Factors().to(device), SETTINGS, callback=interrupt)
        trainer.fit(data, checkpoint=file)
    model, epochs = Factors().to(device), []
    trainer = Trainer(model, SETTINGS, callback=lambda _, r: epochs.append(r["epoch"]))
    trainer.fit(data, checkpoint=file, resume=True)
    assert epochs[0] == 3
    torch.testing.assert_close(model.state_dict(), fitted(Factors().to(device)))


def test_a_model_that_takes_an_edge_index_is_refused():
    with pytest.raises(ValueError, match="use 'CAGCN'"):
        Trainer(LightCAGCN(70, 8, 1))


def test_weights_fused_by_the_transform():
    model = CAGCN(*SIZE, 8, normalize=False)
    found = fitted(model, transform=lambda data: CAGCNNorm(2)(AddCIRWeights()(data)))
    torch.testing.assert_close(found, fitted(CAGCN(*SIZE, 8, gamma=2)))
    with pytest.raises(ValueError, match="CAGCNNorm"):
        Trainer(model)
