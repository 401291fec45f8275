import pytest
import torch
from torch.nn.modules import module as torch_module

from torch_geometric_cagcn.nn import CAGCNConv
from torch_geometric_cagcn.utils import fast_path


def test_the_installed_torch_and_pyg_have_every_table():
    """Without one, all training would take the slow path unnoticed."""
    conv = CAGCNConv()
    assert not fast_path.has_hooks(conv)
    assert not fast_path.has_message_hooks(conv)
    assert not fast_path.has_gradient_hooks(torch.ones(1, requires_grad=True))


@pytest.mark.parametrize(
    ("owner", "table"),
    [
        (lambda conv: conv, "_backward_pre_hooks"),
        (lambda conv: conv, "_message_forward_hooks"),
        (lambda conv: conv.aggr_module, "_forward_hooks"),
        (lambda conv: torch_module, "_global_forward_hooks"),
    ],
)
def test_a_missing_table_means_the_slow_path(monkeypatch, owner, table):
    conv = CAGCNConv()
    assert conv.is_plain()
    monkeypatch.delattr(owner(conv), table)
    assert not conv.is_plain()


def test_a_backward_hook_on_the_aggregation_runs():
    conv, calls = CAGCNConv(), []
    conv.aggr_module.register_full_backward_hook(lambda *_: calls.append(1))
    x = torch.ones(2, 3, requires_grad=True)
    conv(x, torch.tensor([[0, 1], [1, 0]]), torch.ones(2)).sum().backward()
    assert calls == [1]
