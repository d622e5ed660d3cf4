"""These tests run the built command against other people's implementations."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
BINARY = TARGET / "debug" / "lakediff"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def binary():
    return str(BINARY)


@pytest.fixture
def sql(tmp_path):
    """Runs a query in the test's folder, and gives its rows as dictionaries."""

    def run(query):
        command = [BINARY, "sql", "--format", "json", "-c", query]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"), args=QUIET)


def require(program, *folders):
    """The path of a program that `tests/run` installs where it can."""
    found = shutil.which(program, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return found or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"NOT TESTED: {program} is not installed")
