"""Files on disk: the container, atomic writes and the output folder."""
