"""The analysis of CAGCN's authors: its gains over LightGCN by degree, and its cost."""
