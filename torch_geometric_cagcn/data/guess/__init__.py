"""Every guess about a source. Each fills a field of a ``ReadingProfile``."""
