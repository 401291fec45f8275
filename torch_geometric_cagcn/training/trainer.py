import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn.inits import reset

from torch_geometric_cagcn.data import RandomUserSplit
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.nn import CAGCN
from torch_geometric_cagcn.ops.adam import adam_update
from torch_geometric_cagcn.ops.backend import empty
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.training.bpr import Bpr
from torch_geometric_cagcn.training.objective import Objective
from torch_geometric_cagcn.training.settings import TrainSettings
from torch_geometric_cagcn.training.softmax import Softmax
from torch_geometric_cagcn.training.state import History, TrainState
from torch_geometric_cagcn.training.validation import Scores, Validation
from torch_geometric_cagcn.transforms import AddCIRWeights

_ROWS_PER_DRAW = 2**16


class Trainer:
    r"""Trains a :class:`CAGCN` from fresh weights. One seed gives one result.

    Args:
        model (CAGCN): The model, on the device to train on.
        settings (TrainSettings, optional): The loss, the optimiser and when to stop.
            (default: the paper's recipe)
        transform (callable, optional): Weights a graph. It is applied after the
            validation edges are cut, so that they shape nothing.
            (default: :obj:`AddCIRWeights()`)
        progress (bool, optional): Whether to show a bar with the time left.
            (default: :obj:`False`)
    """

    def __init__(
        self,
        model: CAGCN,
        settings: TrainSettings | None = None,
        transform: Callable[[HeteroData], HeteroData] | None = None,
        progress: bool = False,
    ) -> None:
        self.model, self.settings = model, settings or TrainSettings()
        self.transform = transform or AddCIRWeights(progress=progress)
        self.progress = progress

    def fit(self, data: HeteroData, refit: bool = True) -> History:
        r"""Finds the best epoch on validation data cut from :obj:`data`.

        Args:
            data (HeteroData): The training graph, in both directions and unweighted.
            refit (bool, optional): Whether to train again up to that epoch, on all of
                :obj:`data`, or to keep the weights that were validated.
                (default: :obj:`True`)

        Returns:
            For each epoch of the validated run, a dictionary of :obj:`"epoch"`,
            :obj:`"seconds"`, :obj:`"loss"` and any scores, such as :obj:`"recall@20"`.
        """
        settings, edge_type = self.settings, self.model.edge_type
        device = self.model.embedding.weight.device
        train, held_out, whole = RandomUserSplit(
            settings.num_val, 0.0, settings.seed, edge_type
        )(data)
        validation = Validation(held_out, settings, edge_type)
        if not validation and settings.num_val:
            warnings.warn(
                "Too few edges to cut validation data, so training runs for all epochs",
                stacklevel=2,
            )
        train = self.transform(train.to(device))
        recommend = partial(self.model.recommend, train)
        state = self.run(train, partial(validation, recommend) if validation else None)
        if refit and validation:
            self.run(self.transform(whole.to(device)), stop_epoch=state.best_epoch)
        return state.history

    def run(
        self,
        data: HeteroData,
        validate: Callable[[], Scores] | None = None,
        *,
        stop_epoch: int | None = None,
        avoid: Tensor | None = None,
        state: TrainState | None = None,
        on_epoch: Callable[[TrainState], None] = lambda state: None,
        label: str = "Training",
    ) -> TrainState:
        """Trains on a weighted graph, and leaves the best weights in the model.

        :meta private:
        """
        settings, last = self.settings, stop_epoch or self.settings.epochs
        state = state or self.start()
        objective = self.objective(data)
        if isinstance(objective, Bpr):
            objective.avoid = avoid

        def is_stale() -> bool:
            is_judged = validate is not None and state.best_epoch > 0
            return is_judged and state.epoch - state.best_epoch >= settings.patience

        layout = "{l_bar}{bar}| epoch {n:.1f}/{total} [{elapsed}<{remaining}{postfix}]"
        options = {"initial": state.epoch, "bar_format": layout}
        with progress_bar(label, last, self.progress, **options) as bar:
            while state.epoch < last and not is_stale():
                record = self._train_epoch(objective, state, bar.update)
                is_due = state.epoch % settings.eval_every == 0 or state.epoch == last
                if validate and is_due:
                    scores = validate()
                    record.update(scores)
                    self._keep_if_best(state)
                    bar.set_postfix(scores, refresh=False)
                on_epoch(state)
        for weight, best in zip(state.weights, state.best_weights, strict=False):
            weight.copy_(best)
        return state

    def start(self) -> TrainState:
        """Draws the first weights, the same on any device.

        :meta private:
        """
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.settings.seed)
            reset(self.model.fusion)
        table, generator = self.model.embedding.weight.detach(), self._generator(0)
        width, columns = self._columns()
        bound = math.sqrt(6 / (len(table) + width))  # Xavier-uniform.
        for rows in table.split(_ROWS_PER_DRAW):
            draws = torch.empty(len(rows), width).uniform_(
                -bound, bound, generator=generator
            )
            rows.copy_(draws[:, columns])
        weights = [parameter.detach() for parameter in self._parameters()]
        means, squares = (
            [empty(w, *w.shape).zero_() for w in weights] for _ in range(2)
        )
        return TrainState(weights, means, squares)

    def objective(self, data: HeteroData) -> Objective:
        """:meta private:"""
        kind = Bpr if self.settings.loss == "bpr" else Softmax
        return kind(self.model, data, self.settings)

    def step(
        self, objective: Objective, batch: Any, state: TrainState, lr: float
    ) -> Tensor:
        """:meta private:"""
        parameters = self._parameters()
        if len(parameters) == 1 and parameters[0] is self.model.embedding.weight:
            with torch.no_grad():
                loss, *grads = objective.gradient(batch)
        else:
            loss = objective.loss(batch)
            grads = list(torch.autograd.grad(loss, parameters, materialize_grads=True))
        state.steps += 1
        for tensors in zip(
            state.weights, grads, state.means, state.squares, strict=True
        ):
            adam_update(*tensors, state.steps, lr)
        return loss.detach()

    def _train_epoch(
        self, objective: Objective, state: TrainState, advance: Callable[[float], Any]
    ) -> dict[str, float]:
        started, lr, epoch = time.perf_counter(), self.settings.lr, state.epoch + 1
        if self.settings.lr_decay:
            lr *= max(1 - state.epoch / self.settings.epochs, 0)
        batches = objective.batches(self._generator(epoch))
        total = state.weights[0].new_zeros(())
        for batch in batches:
            total += self.step(objective, batch, state, lr)
            advance(0.999999 / len(batches))  # Rounding must not overfill the bar.
        loss = float(total) / max(len(batches), 1)
        if not math.isfinite(loss):
            raise InputError(
                f"The loss became {loss} in epoch {epoch}; lower the learning rate "
                f"(now {self.settings.lr}), or 'gamma'"
            )
        before = state.history[-1]["seconds"] if state.history else 0.0
        seconds = before + time.perf_counter() - started
        state.history.append({"epoch": epoch, "seconds": seconds, "loss": loss})
        return state.history[-1]

    def _keep_if_best(self, state: TrainState) -> None:
        name = f"recall@{self.settings.k}"
        best, latest = state.history[state.best_epoch - 1], state.history[-1]
        if not state.best_epoch or latest[name] > best[name]:
            state.best_weights = [weight.clone() for weight in state.weights]
            state.best_epoch = state.epoch

    def _columns(self) -> tuple[int, slice]:
        """The width of the whole table, and the columns of it that the model holds."""
        return self.model.embedding_dim, slice(None)

    def _parameters(self) -> list[Tensor]:
        return [p for p in self.model.parameters() if p.requires_grad]

    def _generator(self, epoch: int) -> Generator:
        entropy = np.random.SeedSequence([self.settings.seed, epoch])
        return Generator().manual_seed(int(entropy.generate_state(1)[0]))
