"""The names of the files in a model's folder."""

MODEL = "model.safetensors"
METRICS_FILE = "metrics.json"
HISTORY_FILE = "history.csv"
AUDIT_FILES = ("report.html", "audit.json", "per_user.csv")
EMBEDDING_FILES = ("users.csv", "items.csv")
CHECKPOINT = "checkpoint.safetensors"
UNFINISHED = ".unfinished"  # Marks a training run that has not ended.

# `OutputFolder` moves the second name in last, so metrics.json marks a complete set.
RESULTS = (MODEL, METRICS_FILE, HISTORY_FILE, *AUDIT_FILES)
RUN_FILES = (*RESULTS, CHECKPOINT, UNFINISHED)
