"""The names of the files in a model's folder."""

MODEL = "model.safetensors"
METRICS_FILE = "metrics.json"
AUDIT_FILES = ("report.html", "audit.json", "per_user.csv")
