"""The audit of a fit's own test lists."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from torch import Tensor

from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.metrics.truth import GroundTruth

# The analysis is imported where it is used: a fit that is not audited needs none of it.
if TYPE_CHECKING:
    import pandas as pd

    from torch_geometric_cagcn.analysis.auditing.experiment import HistoryExperiment
    from torch_geometric_cagcn.analysis.auditing.result import Audit


@dataclass(frozen=True, eq=False)
class TestedModel:
    """The ``lists`` of a model and its baselines for the test ``fold``."""

    fold: Fold
    lists: dict[str, Tensor]
    model: Model | None
    experiment: "HistoryExperiment | None" = None
    references: dict[str, "pd.DataFrame"] | None = None

    def without_model(
        self, progress: bool, cluster: Cluster = ONE_PROCESS
    ) -> "TestedModel":
        """Runs the experiment on shorter histories, so that the model can be freed.
        The ranks of a cluster share that, and the audit's reference models.
        """
        from torch_geometric_cagcn.analysis.auditing.references import score_references

        if self.model is None:
            return self
        settings, references = self.model.settings, None
        truth = GroundTruth(self.fold.to_data(), exclude_seen=not settings.repeats)
        experiment = _cut_histories(self.model, truth, progress, cluster)
        if cluster.size > 1:
            references = score_references(truth, settings.k, progress, cluster)
        return replace(self, model=None, experiment=experiment, references=references)

    def audit(self, progress: bool, **options: Any) -> "Audit":
        from torch_geometric_cagcn.analysis.auditing.audit import audit_split
        from torch_geometric_cagcn.analysis.auditing.sources import ListsWithExperiment

        experiment = self.without_model(progress).experiment
        ours = ListsWithExperiment(self.lists["model"], experiment, self.references)
        recs = {**self.lists, "model": ours}
        return audit_split(self.fold.to_data(), recs, progress=progress, **options)


def _cut_histories(
    model: Model, truth: GroundTruth, progress: bool, cluster: Cluster
) -> "HistoryExperiment | None":
    from torch_geometric_cagcn.analysis.auditing.experiment import cut_histories
    from torch_geometric_cagcn.analysis.auditing.lists import Entries, entries_of_lists

    repeats = model.settings.repeats
    if (second := model.second_stage) is not None:  # Stored users are what is audited.
        model = model.ranked_by(second.ranker, second.extractor)

    def serve(users: Tensor, is_kept: Tensor, depth: int) -> Entries:
        whole = model.log.select(users)
        cut = model.new_users(whole.where(whole.per_row(is_kept)))
        blocked = None if repeats else whole.pairs.to(model.device)
        rules = Rules(exclude_seen=False, blocked=blocked)
        return entries_of_lists(model.recommend(cut, depth, rules, cluster=cluster)[0])

    if not model.serves_histories or model.log.meaning.targets:
        return None
    return cut_histories(serve, truth, model.settings.k, progress)
