"""How much of a link predictor's score is degree."""

from dataclasses import dataclass

import pandas as pd

DEGREE_ALONE = "degree alone"
NEGATIVES = {"uniform": "uniform", "degree": "drawn by degree"}


@dataclass(frozen=True, eq=False)
class LinkCheck:
    """
    Attributes:
        scores (pandas.DataFrame): The :func:`link_metrics` of each ``model``, and of
            the product of the degrees, against each kind of ``negatives``.
        test_edges (int): The number of scored edges, and of negatives of each kind.
        isolated_share (float): The share of those edges with an end that has no
            training edge.
    """

    scores: pd.DataFrame
    test_edges: int
    isolated_share: float

    def sentences(self) -> list[str]:
        auc = self.scores.set_index(["model", "negatives"])["auc"]
        found = [
            f"The AUC of {name} is {auc[name, 'uniform']:.3f} against uniform "
            f"negatives, and {auc[name, 'degree']:.3f} against those drawn by degree."
            for name in self.scores["model"].unique()
        ]
        found.append(
            f"{self.isolated_share:.1%} of the {self.test_edges:,} test edges have an "
            "end without any training edge, which no path can reach."
        )
        return found
