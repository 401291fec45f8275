from torch_geometric_cagcn.apps.recommender.folder import holds as holds
from torch_geometric_cagcn.apps.recommender.folder import model_files

model_inputs = model_files
EMBEDDING_FILES = ("users.csv", "items.csv")
