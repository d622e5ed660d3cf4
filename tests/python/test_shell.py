"""The interactive shell, on a real pseudo-terminal."""

import os
import time

import pexpect
import pytest

PROMPT = "lakediff> "


@pytest.fixture
def start(binary, tmp_path):
    (tmp_path / "lake").mkdir()
    (tmp_path / "lake" / "invoices.csv").write_text("total\n20\n22\n")
    environment = os.environ | {"LAKEDIFF_HISTORY": str(tmp_path / "history"), "TERM": "xterm"}

    def spawn():
        shell = pexpect.spawn(binary, ["sql", "--lake", "lake"], cwd=tmp_path, env=environment, encoding="utf-8")
        shell.expect_exact(PROMPT)
        return shell

    return spawn


def test_a_statement_spans_lines_and_returns_from_the_history(start):
    shell = start()
    shell.send("SELECT sum(total)\rFROM invoices;\r")
    shell.expect_exact("| 42 ")
    shell.expect_exact(PROMPT)
    shell.sendeof()
    shell.expect(pexpect.EOF)
    assert shell.wait() == 0

    shell = start()
    shell.send("\x1b[A\r")
    shell.expect_exact("| 42 ")


def test_tab_completes_functions_and_tables(start):
    shell = start()
    shell.send("SELECT jacc\ttotal, 20) FROM invo\t;\r")
    shell.expect_exact("| 0.5 ")


def test_the_shell_outlives_an_error_and_ctrl_c(start):
    shell = start()
    shell.send("SELECT nothing;\r")
    shell.expect_exact("error:")
    shell.expect_exact(PROMPT)
    shell.send("SELECT sum(value % 7) FROM range(1000000000000);\r")
    time.sleep(1)
    shell.sendintr()
    shell.expect_exact("cancelled")
    shell.expect_exact(PROMPT)
    shell.send("SELECT 6 * 7;\r")
    shell.expect_exact("| 42 ")
