"""Parsers. Each presents a file or a frame as a ``Table`` that is read in batches."""
