"""Every setting, free of torch, so that ``--help`` can list them at once."""
