"""A pytest plugin that keeps what pytest captures, for `lacks`, and says how it ended.

pytest finds it through PYTHONPATH, in a job that forbids some text or lets some tests fail.
"""

import os
from typing import Any

import pytest

FOLDER = os.path.join(os.path.dirname(os.path.realpath(__file__)), "output")
LOG = os.path.join(FOLDER, f"{os.getpid()}.log")


def keep(report: Any) -> None:
    printed = [text for title, text in report.sections if title.startswith("Captured")]
    if printed:
        with open(LOG, "a", encoding="utf-8", errors="replace") as log:
            log.write("\n".join(printed) + "\n")


def pytest_configure(config: Any) -> None:
    if hasattr(config, "workerinput") and config.getoption("capture") == "no":
        # xdist throws a worker's stdout away.
        os.dup2(os.open(LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 1)


def pytest_collectreport(report: Any) -> None:
    keep(report)


def pytest_runtest_logreport(report: Any) -> None:
    keep(report)


class OwnStatus(int):
    """pytest's own exit status, which can be told from an equal one that a hook sets."""


def pytest_sessionfinish(session: Any) -> Any:
    session.exitstatus = own = OwnStatus(session.exitstatus)
    yield
    if session.shouldfail or session.shouldstop:
        open(os.path.join(FOLDER, "stopped"), "w", encoding="utf-8").close()
    if session.exitstatus is not own and session.exitstatus != 0:
        open(os.path.join(FOLDER, "failed-by-a-hook"), "w", encoding="utf-8").close()


pytest.hookimpl(hookwrapper=True)(pytest_sessionfinish)


def pytest_unconfigure(config: Any) -> None:
    # A run in the log is known to have had this plugin by how many of its tests passed.
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    if terminal and terminal.verbosity >= -1 and not hasattr(config, "workerinput"):
        passed = terminal.stats.get("passed", [])
        counted = [it for it in passed if getattr(it, "count_towards_summary", True)]
        with open(os.path.join(FOLDER, "sessions"), "a", encoding="utf-8") as sessions:
            sessions.write(f"{len(counted)}\n")
