import os
from pathlib import Path

import pytest

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With STREAMFIT_NO_SKIPS, a skip means that CI lacks something. Other libraries' checks may skip."""
    report = yield
    if report.skipped and os.environ.get("STREAMFIT_NO_SKIPS") and not hasattr(report, "wasxfail"):
        path, _, reason = report.longrepr
        is_ours = Path(path).is_relative_to(Path(__file__).parent)
        if is_ours and (REFERENCE.is_dir() or "reference data" not in reason):
            report.outcome, report.longrepr = "failed", f"no test may be skipped here. {reason}"
    return report


@pytest.fixture(scope="session")
def reference():
    """The folder of public reference data, which is not part of the project."""
    if not REFERENCE.is_dir():
        pytest.skip("the public reference data is not beside this checkout, in ../shared/reference")
    return REFERENCE
