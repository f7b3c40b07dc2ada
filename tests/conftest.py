import os

import pytest

os.environ |= {
    "CUDA_VISIBLE_DEVICES": "",
    "ORT_DISABLE_TELEMETRY": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}
for name in [name for name in os.environ if name.startswith("MOCO_")]:
    del os.environ[name]

pytest.register_assert_rewrite(
    "tests.support.command",
    "tests.support.harness",
    "tests.support.refusals",
    "tests.support.reports",
)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_configure(config):
    config.addinivalue_line("markers", "may_skip: needs what no package can add to a machine")


def _fail_if_skipped(report, node):
    is_required = node.config.getoption("--no-skips") and not node.get_closest_marker("may_skip")
    if report.skipped and is_required:
        report.outcome, report.longrepr = "failed", f"--no-skips forbids this: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector)


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file of that name in the test's folder, and gives its path."""

    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
