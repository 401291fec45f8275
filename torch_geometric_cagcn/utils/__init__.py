"""PyG's forms of a graph, the graph cache, and when the fast path applies."""
