import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which the repository does not hold."""
    folder = os.environ.get("CAGCN_TEST_DATA")
    if not folder:
        pytest.skip("set CAGCN_TEST_DATA to the folder of real data sets")
    return Path(folder)
