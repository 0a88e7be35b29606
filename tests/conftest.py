import os
from itertools import groupby
from pathlib import Path

import pytest

from tests import platforms, wine

REFERENCE = Path(__file__).resolve().parents[2] / "shared" / "reference"


def pytest_addoption(parser):
    parser.addoption("--share", type=int, default=1, metavar="N", help="run every Nth test of each file")


def pytest_collection_modifyitems(config, items):
    files = [list(tests) for _, tests in groupby(items, lambda item: item.path)]
    share = config.getoption("share")
    config.hook.pytest_deselected(items=[t for tests in files for i, t in enumerate(tests) if i % share])
    items[:] = [test for tests in files for test in tests[::share]]
    for item in items:
        if reason := platforms.reason_to_skip(f"{item.nodeid} uses {' '.join(item.fixturenames)}"):
            item.add_marker(pytest.mark.skip(reason))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.failed and (reason := platforms.missing_tool(report.longreprtext)):
        report.outcome, report.longrepr = "skipped", (report.nodeid, 1, reason)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """With STREAMFIT_NO_SKIPS, a skip means that CI lacks something. Other libraries' checks may skip."""
    report = yield
    if report.failed and call.excinfo and (reason := platforms.excuse(call.excinfo)):
        report.outcome, report.longrepr = "skipped", (platforms.__file__, 1, reason)
    if report.skipped and os.environ.get("STREAMFIT_NO_SKIPS") and not hasattr(report, "wasxfail"):
        path, _, reason = report.longrepr
        is_ours = Path(path).is_relative_to(Path(__file__).parent)
        if is_ours and (REFERENCE.is_dir() or "reference data" not in reason):
            report.outcome, report.longrepr = "failed", f"no test may be skipped here. {reason}"
    return report


@pytest.fixture(scope="session", autouse=True)
def commands_without_utf8_mode():
    """The tests' own files are UTF-8, so on Windows they need this set. Users do not set it."""
    os.environ.pop("PYTHONUTF8", None)


@pytest.fixture(autouse=platforms.EMULATOR == "wine")
def broker_for_wine(request):
    if "broker" in request.fixturenames:
        wine.lend_mosquitto(request.getfixturevalue("monkeypatch"))


@pytest.fixture(scope="session")
def reference():
    """The folder of public reference data, which is not part of the project."""
    if not REFERENCE.is_dir():
        pytest.skip("the public reference data is not beside this checkout, in ../shared/reference")
    return REFERENCE
