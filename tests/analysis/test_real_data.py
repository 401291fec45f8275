import pytest
import torch

from torch_geometric_cagcn.analysis import audit_split
from torch_geometric_cagcn.data import GivenSplit, align, load_benchmark


@pytest.mark.filterwarnings("ignore:Check the lists")
def test_random_lists_on_loseit_score_chance_and_show_no_effect(real_data):
    train, test = align(*load_benchmark("loseit", real_data))
    data = GivenSplit(test.edge_index)(train.to_data())[2]
    torch.manual_seed(0)
    lists = torch.randint(train.num_items, (train.num_users, 600))

    result = audit_split(data, {"random": lists}, k=200)

    assert result.verdicts["random"].reason == "chance_level"
    assert result.counts["test_only_items"] == 52_770 - 47_386
    table = result.overall()
    assert (
        (table["mean"] - table["chance"]).abs().lt(table.ci_high - table.ci_low).all()
    )
