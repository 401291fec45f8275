import copy
import inspect
import math
import os
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn import Module, Parameter
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.config.training import TrainSettings
from torch_geometric_cagcn.data.fingerprint import fingerprint
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.gate.model import Model
from torch_geometric_cagcn.metrics.validation import Validator
from torch_geometric_cagcn.nn import CAGCN
from torch_geometric_cagcn.ops.backend import on_host, supports_float64
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.progress import is_shown, progress_bar
from torch_geometric_cagcn.training import weights
from torch_geometric_cagcn.training.bpr import Bpr
from torch_geometric_cagcn.training.objective import (
    Loss,
    Objective,
    check_fits_cluster,
    is_plain_cagcn,
)
from torch_geometric_cagcn.training.softmax import Softmax
from torch_geometric_cagcn.training.splitting import TrainingSplit
from torch_geometric_cagcn.training.state import History, TrainState, copy_of
from torch_geometric_cagcn.training.store import RunStore, key_of
from torch_geometric_cagcn.training.validation import lists_of_module
from torch_geometric_cagcn.training.weights import derived_seed
from torch_geometric_cagcn.transforms import AddCIRWeights, CIRGate
from torch_geometric_cagcn.utils.modules import device_of, in_mode, seeded
from torch_geometric_cagcn.utils.relations import EdgeType, interaction_type
from torch_geometric_cagcn.utils.stores import size_of

_BAR = "{l_bar}{bar}| epoch {n:.1f}/{total} [{elapsed}<{remaining}{postfix}]"
_SIGNATURES = {
    "loss": "model, data, edge_label_index, neg_index",
    "optimizer": "parameters",
    "callback": "model, record",
}


class Trainer:
    r"""Trains a :class:`CAGCN`, or any module whose :obj:`get_embedding(data)` returns
    the embeddings of the users and of the items. A seed makes the run reproducible.

    Args:
        model (torch.nn.Module): The model, on the device to train on.
        settings (TrainSettings, optional): The loss, the optimiser and when to stop.
            (default: the paper's recipe)
        transform (callable, optional): Weights a graph. It is applied after the
            validation edges are held out, so that they cannot leak into the weights.
            (default: :obj:`AddCIRWeights()`)
        progress (bool, optional): Whether to show a bar with the time left.
            (default: on a terminal)
        loss (callable, optional): Your own loss, called as
            :obj:`loss(model, data, edge_label_index, neg_index)` with a batch's
            observed pairs and sampled items. :obj:`settings.loss` still decides the
            batches: :obj:`"bpr"` samples an item for each pair, and :obj:`"softmax"`
            items that all pairs share. (default: :obj:`None`)
        optimizer (callable, optional): Makes an optimiser, with its own learning rate,
            from a list of parameters. (default: Adam at :obj:`settings.lr`)
        callback (callable, optional): Called after each epoch, also in the refit, as
            :obj:`callback(model, record)` with that epoch's entry of the history.
            (default: :obj:`None`)
        gate (CIRGate, optional): Fitted through the trained model, on the validation
            pairs. Afterwards, give the model :obj:`gate(transform(data))`. A
            :class:`CAGCN` instead keeps a gate that helps as its :obj:`cir_gate`, and
            applies it by itself. (default: :obj:`None`)
        cluster (Cluster, optional): The processes among which the columns of a plain
            :class:`CAGCN` are split; :class:`Recommender` sets it. (default: this one)

    Attributes:
        gate_check (dict): After a fit with a :obj:`gate`, its :attr:`CIRGate.check`.
    """

    optimizer: Optimizer  # The optimiser of the current run.

    def __init__(
        self,
        model: Module,
        settings: TrainSettings | None = None,
        transform: Callable[[HeteroData], HeteroData] | None = None,
        progress: bool | None = None,
        *,
        loss: Loss | None = None,
        optimizer: Callable[[list[Parameter]], Optimizer] | None = None,
        callback: Callable[[Any, dict[str, float]], Any] | None = None,
        gate: CIRGate | None = None,
        cluster: Cluster = ONE_PROCESS,
    ) -> None:
        _check_model(model, has_transform=transform is not None)
        _check_functions(loss=loss, optimizer=optimizer, callback=callback)
        check_fits_cluster(cluster.size, loss is None and is_plain_cagcn(model))
        self.model: Any = model
        self.settings = settings or TrainSettings()
        self.transform = transform or AddCIRWeights(progress=progress)
        self.progress, self.cluster = is_shown(progress), cluster
        self.loss, self.callback, self._make_optimizer = loss, callback, optimizer
        if gate is not None:
            _check_gate(gate, self.settings)
        self.gate = gate
        self.gate_check: dict[str, Any] = {}

    def fit(
        self,
        data: HeteroData,
        refit: bool = True,
        *,
        reset: bool = True,
        checkpoint: str | os.PathLike | None = None,
        resume: bool = False,
    ) -> History:
        r"""Finds the best epoch on validation data cut from :obj:`data`.

        Args:
            data (HeteroData): The training graph, in both directions and unweighted.
                Pairs with a positive :obj:`edge_label`, as :obj:`disjoint_train_ratio`
                sets them aside, are learned along with its edges.
            refit (bool, optional): Whether to train again up to that epoch, from the
                same initial weights and on all of :obj:`data`, or to keep the weights
                that were validated. (default: :obj:`True`)
            reset (bool, optional): Whether to draw the initial weights with each
                module's :obj:`reset_parameters`, or to start from those that the model
                has. Frozen parameters are always kept. (default: :obj:`True`)
            checkpoint (str, optional): A file to save progress in.
                (default: :obj:`None`)
            resume (bool, optional): Whether to continue from that file, if it exists.
                (default: :obj:`False`)

        Returns:
            For each epoch of the validated run, a dictionary of :obj:`"epoch"`,
            :obj:`"seconds"`, :obj:`"loss"` and any scores, such as :obj:`"recall@20"`.
        """
        if self.cluster.size > 1:
            raise InputError("To train in several processes, use 'Recommender'")
        _check_trainable(self.model)
        store = RunStore(checkpoint, resume, kind="trainer-checkpoint")
        settings = self.settings
        edge_type = interaction_type(data, getattr(self.model, "edge_type", None))
        with on_host():
            split = TrainingSplit(data, settings, edge_type)
            store.begin([split.all_pairs], asdict(settings))
            train, held_out, whole = split(data)
        pairs = held_out[edge_type].edge_label_index.cpu()
        targets = Csr.from_edges(pairs, size_of(held_out, edge_type))[0]
        validator = Validator(
            targets, settings.k, settings.max_val_users, settings.seed
        )
        if not validator and settings.num_val:
            warn(
                "Too few edges to cut validation data, so training runs for all epochs"
            )
        if isinstance(self.model, CAGCN) and (reset or self.gate is not None):
            self.model.cir_gate = None  # It belongs to the table that it was fitted to.
        train = self._weighted(train)
        initial = self.start(reset=reset)
        if (
            self.gate is not None
        ):  # An unsuitable model is refused before it is trained.
            self.gate.frozen(*self._for_gate(train, edge_type, pairs))
        validated = store.states.setdefault(key_of({"stage": "validated"}), initial)
        validate = None
        if validator:
            recommend = partial(lists_of_module, self.model, train, settings.k)
            validate = partial(validator, recommend)
            refitted = TrainState(copy_of(initial.weights))
            refitted = store.states.setdefault(key_of({"stage": "refit"}), refitted)

        def save_if_due(state: TrainState) -> None:
            store.save_if_due()

        self.run(train, validate, state=validated, on_epoch=save_if_due)
        store.save()
        if self.gate is not None:
            self.gate.fit(*self._for_gate(train, edge_type, pairs), settings.k)
            self.gate_check = self.gate.check
        if refit and validator:
            validated.optimizer = {}
            self.run(
                self._weighted(whole),
                stop_epoch=validated.best_epoch,
                state=refitted,
                on_epoch=save_if_due,
            )
            store.save()
        if self.gate_check.get("kept") and isinstance(self.model, CAGCN):
            gate: Any = copy.deepcopy(self.gate)
            self.model.cir_gate = gate.requires_grad_(False)
        return validated.history

    def start(self, *, reset: bool = True, width: int | None = None) -> TrainState:
        """The state before the first step. ``width`` is that of the whole table, of
        which a process in a cluster holds some columns.

        :meta private:
        """
        _check_trainable(self.model)
        if reset:
            columns = slice(None) if width is None else self.cluster.columns(width)
            if self.cluster.size > 1 and (
                width is None or len(range(width)[columns]) != self.model.embedding_dim
            ):
                raise InputError(
                    f"The model must hold this process's columns of 'width' ({width})"
                )
            weights.reset_weights(self.model, self.settings.seed, width, columns)
        self.optimizer = self._new_optimizer()
        return TrainState(weights.weights_of(self.model))

    def run(
        self,
        data: HeteroData,
        validate: Callable[[], dict[str, float]] | None = None,
        *,
        stop_epoch: int | None = None,
        avoid: Tensor | None = None,
        state: TrainState | None = None,
        on_epoch: Callable[[TrainState], None] = lambda state: None,
        label: str = "Training",
    ) -> TrainState:
        """Trains on a weighted graph, and leaves the best weights in the model.

        A given ``state`` is loaded, and then updated in place.

        :meta private:
        """
        settings = self.settings
        last = stop_epoch or settings.epochs
        state = state or self.start()
        self.optimizer = self._new_optimizer()
        weights.load_state(self.model, self.optimizer, state)
        objective = self.objective(data)
        if self.cluster.size > 1:
            self._check_ranks_agree(objective, state.epoch, last)
        if isinstance(objective, Bpr):
            objective.avoid = avoid

        def is_out_of_patience() -> bool:
            has_best = validate is not None and state.best_epoch > 0
            return has_best and state.epoch - state.best_epoch >= settings.patience

        options = {"initial": state.epoch, "bar_format": _BAR}
        with (
            in_mode(self.model, training=True),
            progress_bar(label, last, self.progress, **options) as bar,
        ):
            while state.epoch < last and not is_out_of_patience():
                epoch = state.epoch + 1
                # The model's noise and dropout get their own seed, not the batches'.
                seed = derived_seed(settings.seed, epoch, 1)
                with seeded(seed, device_of(self.model)):
                    record = self._train_epoch(objective, state, bar.update)
                    if validate and (epoch % settings.eval_every == 0 or epoch == last):
                        with in_mode(self.model, training=False), torch.no_grad():
                            scores = validate()
                        record.update(scores)
                        state.keep_if_best(f"recall@{settings.k}")
                        bar.set_postfix(scores, refresh=False)
                    if self.callback is not None:
                        self.callback(self.model, record)
                        objective.choose_gradient()
                on_epoch(state)
        self.model.zero_grad()
        self.optimizer.state.clear()  # So that dropping `state` frees the memory.
        if state.best_weights:
            weights.load_weights(self.model, state.best_weights)
            torch.clear_autocast_cache()
        return state

    def objective(self, data: HeteroData) -> Objective:
        """The batches and the loss of ``settings.loss`` on a weighted graph.

        :meta private:
        """
        kind = Bpr if self.settings.loss == "bpr" else Softmax
        return kind(self.model, data, self.settings, self.loss, self.cluster)

    def step(
        self, objective: Objective, batch: Any, state: TrainState, lr: float
    ) -> Tensor:
        """One update. The optimiser's rates are scaled by ``lr / settings.lr``.

        :meta private:
        """
        if lr != self.settings.lr:
            for group in self.optimizer.param_groups:
                first = group.setdefault("initial_lr", group["lr"])
                group["lr"] = first * (lr / self.settings.lr)
        losses = []

        def closure() -> Any:
            # Autocast keeps its copies of the weights for as long as it is on.
            torch.clear_autocast_cache()
            self.optimizer.zero_grad()
            losses.append(objective.backward(batch))
            return losses[-1]

        self.optimizer.step(closure)
        torch.clear_autocast_cache()
        state.steps += 1
        return losses[0]

    def _for_gate(
        self, train: HeteroData, edge_type: EdgeType, held_out: Tensor
    ) -> tuple[HeteroData, Model]:
        val, model = copy.copy(train), self.model.get_embedding
        if isinstance(self.model, CAGCN):
            val, model = self.model.for_gate(train)
        val[edge_type].edge_label_index = held_out
        return val, model

    def _check_ranks_agree(self, objective: Objective, first: int, last: int) -> None:
        seen = objective.seen
        data = {
            "users": seen.num_rows,
            "items": seen.num_cols,
            "pairs": len(seen.col),
            "checksum": fingerprint(seen.ptr, seen.col),
        }
        self.cluster.check_same("data", data)
        settings = asdict(self.settings) | {"epochs to run": [first, last]}
        settings["model"] = {
            "alpha": self.model.alpha,
            "gamma": torch.as_tensor(self.model.gamma).sum(),
            "fusion": self.model.fusion,
        }
        self.cluster.check_same("settings", settings)

    def _train_epoch(
        self, objective: Objective, state: TrainState, advance: Callable[[float], Any]
    ) -> dict[str, float]:
        started = time.perf_counter()
        epoch = state.epoch + 1
        lr = self.settings.lr
        if self.settings.lr_decay:
            lr *= max(1 - state.epoch / self.settings.epochs, 0)
        generator = Generator().manual_seed(derived_seed(self.settings.seed, epoch))
        batches = objective.batches(generator)
        total: Tensor | float = 0.0
        for batch in batches:
            total = total + self.step(objective, batch, state, lr)
            advance(0.999999 / len(batches))  # Rounding must not overfill the bar.
        loss = float(total) / max(len(batches), 1)
        if not math.isfinite(loss):
            raise InputError(
                f"The loss became {loss} in epoch {epoch}; lower the learning rate "
                f"(now {self.optimizer.defaults.get('lr')}), or {argument('gamma')}"
            )
        state.weights = weights.weights_of(self.model)
        state.optimizer = weights.optimizer_tensors(
            self.model, self.optimizer, state.steps
        )
        before = state.history[-1]["seconds"] if state.history else 0.0
        seconds = before + time.perf_counter() - started
        state.history.append({"epoch": epoch, "seconds": seconds, "loss": loss})
        return state.history[-1]

    def _weighted(self, data: HeteroData) -> HeteroData:
        """The transformed graph on the model's device. It also sizes lazy layers."""
        device = device_of(self.model)

        def move(value: Tensor) -> Tensor:
            # Doubles, such as times, stay where they are if the device has none.
            stays = value.dtype == torch.float64 and not supports_float64(device)
            return value if stays else value.to(device)

        with seeded(self.settings.seed, device):
            data = self.transform(data.apply(move))
            if any(map(is_lazy, self.model.parameters())):
                with in_mode(self.model, training=False), torch.no_grad():
                    self.model.get_embedding(data)
        return data

    def _new_optimizer(self) -> Optimizer:
        parameters = list(self.model.parameters())
        if self._make_optimizer is None:
            return torch.optim.Adam(parameters, self.settings.lr, fused=True)
        return self._make_optimizer(parameters)


def _check_model(model: Any, has_transform: bool) -> None:
    name = type(model).__name__
    if not (isinstance(model, Module) and hasattr(model, "get_embedding")):
        raise InputError(
            "'model' must be a torch module whose 'get_embedding(data)' returns "
            f"user and item embeddings (got {name!r})"
        )
    get_embedding: Any = model.get_embedding
    if "edge_index" in inspect.signature(get_embedding).parameters:
        raise InputError(
            f"{name!r} takes an 'edge_index', and 'Trainer' passes a 'HeteroData'; use "
            "'CAGCN', which is LightGCN at 'gamma=0'"
        )
    if isinstance(model, CAGCN) and not (model.normalize or has_transform):
        raise InputError(
            "A model with 'normalize=False' needs a 'transform' that ends in "
            "'CAGCNNorm'"
        )


def _check_gate(gate: Any, settings: TrainSettings) -> None:
    if not isinstance(gate, CIRGate):
        raise InputError(
            f"{argument('gate')} must be a 'CIRGate' (got {type(gate).__name__!r})"
        )
    if not settings.num_val:
        raise InputError(
            f"A gate is fitted on validation data; raise {argument('num_val')}"
        )


def _check_trainable(model: Module) -> None:
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError(
            "The model has no parameter to train; unfreeze one with 'requires_grad_()'"
        )


def _check_functions(**functions: Any) -> None:
    for name, function in functions.items():
        if not (function is None or callable(function)):
            raise InputError(
                f"'{name}' must be a function of ({_SIGNATURES[name]}) "
                f"(got {type(function).__name__!r})"
            )
