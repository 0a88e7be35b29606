from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference():
    """The folder of public reference data, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("the public reference data is not beside this checkout, in ../shared/reference")
    return folder
