from .dispatch import use_backend as use_backend
from .novelty import favour_novel as favour_novel
from .sampling import NegativeSampler as NegativeSampler
