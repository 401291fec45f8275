"""From files and frames to the table of rows, the table of items, and lists."""
