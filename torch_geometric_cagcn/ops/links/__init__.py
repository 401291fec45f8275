"""The features of node pairs in an undirected graph."""
