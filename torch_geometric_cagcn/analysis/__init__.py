"""Auditing any recommender for degree bias."""

from torch_geometric_cagcn.analysis.auditing import audit, audit_split
from torch_geometric_cagcn.analysis.result import Audit
from torch_geometric_cagcn.analysis.verdict import Verdict

__all__ = ["Audit", "Verdict", "audit", "audit_split"]
