"""Comparing models over seeds, and the study of CAGCN's authors."""

# The commands need these names before they import torch.
COMPARISON_TABLES = ("comparison.csv", "by_degree.csv", "differences.csv", "runs.csv")
COMPARISON_TEXTS = ("comparison.md", "comparison.tex")
STUDY_TABLE, STUDY_FIGURE, STUDY_RUNS = "study.csv", "study.png", "study-runs"
