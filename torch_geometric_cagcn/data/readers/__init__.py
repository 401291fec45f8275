"""From files and frames to one kind of table, and from its columns to their roles."""
