"""What the layers and models share: PyG's graphs, prepared for sparse products."""
