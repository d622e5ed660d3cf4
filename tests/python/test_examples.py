"""The example notebook, and the Python examples of the docs."""

import doctest
import os
import re
import subprocess

import nbformat
import pytest
from conftest import BINARY, ROOT
from nbclient import NotebookClient


def test_the_notebook_runs():
    notebook = nbformat.read(ROOT / "examples/demo.ipynb", as_version=4)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": ROOT / "examples"}}).execute()
    pages = [output.data.get("text/html", "") for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output]
    assert "<iframe" in pages[0]
    assert any("<td" in page and "deliver_to" in page for page in pages)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/recipes.md"])
def test_the_docs_show_their_real_output(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    outcome = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(examples, {}, page, page, 0))
    assert outcome.attempted > 0 and outcome.failed == 0


def test_the_gate_fails_and_leaves_its_reports(tmp_path):
    [script] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/recipes.md").read_text().split("## ")[1], re.DOTALL)
    lakes = {"OLD": str(ROOT / "testdata/demo/old"), "NEW": str(ROOT / "testdata/demo/new")}
    environment = lakes | {"PATH": os.pathsep.join([str(BINARY.parent), os.environ["PATH"]])}
    assert subprocess.run(["sh", "-e", "-c", script], cwd=tmp_path, env=environment, check=False).returncode == 1
    assert "5 breaking" in (tmp_path / "comment.md").read_text() and "5 breaking" in (tmp_path / "report.html").read_text()
