"""The ``gamma`` and ``fusion`` of a layer or a model."""

from typing import Any

from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.parameter import is_lazy
from torch_geometric.nn.inits import reset

from torch_geometric_cagcn.errors import warn
from torch_geometric_cagcn.ops.fusion import Fusion, Gamma, check_fusion_options


class FusionOptions:
    """A mixin for modules, whose ``gamma`` and ``fusion`` train and move with them."""

    gamma: Gamma
    fusion: Fusion
    _first_values: dict[str, list[Tensor]]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in ("gamma", "fusion"):
            first = [parameter.detach().clone() for parameter in _parameters(value)]
            vars(self).setdefault("_first_values", {})[name] = first

    def _set_fusion(
        self: Any, gamma: Gamma, fusion: Fusion, normalize: bool = True
    ) -> None:
        check_fusion_options(gamma, fusion)
        is_default = not isinstance(gamma, Tensor) and (gamma, fusion) == (1, "sum")
        if not (normalize or is_default):
            warn(
                "With 'normalize=False', 'gamma' and 'fusion' have no effect here; "
                "give them to 'CAGCNNorm' or 'cagcn_norm'"
            )
        if isinstance(gamma, Tensor) and not isinstance(gamma, Parameter):
            self.register_buffer("gamma", gamma)
        else:
            self.gamma = gamma
        self.fusion = fusion

    def _reset_fusion(self) -> None:
        """Restores the initial values of learned parameters, and resets ``fusion``."""
        for name, values in self._first_values.items():
            parameters = _parameters(getattr(self, name))
            for parameter, value in zip(parameters, values, strict=False):
                if parameter.requires_grad:
                    parameter.detach().copy_(value)
        reset(self.fusion)

    def _describe_fusion(self) -> str:
        gamma, fusion = self.gamma, getattr(self.fusion, "__name__", self.fusion)
        shown = f"Tensor{list(gamma.shape)}" if isinstance(gamma, Tensor) else gamma
        return f"gamma={shown}, fusion={fusion!r}"


def _parameters(option: Any) -> list[Tensor]:
    found = option.parameters() if isinstance(option, Module) else [option]
    return [p for p in found if isinstance(p, Parameter) and not is_lazy(p)]
