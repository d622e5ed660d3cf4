"""The Python package."""

import inspect
import os
import pickle
import signal
import subprocess
import sys
import threading

import lakediff
import pandas as pd
import pexpect
import polars as pl
import pyarrow as pa
import pytest
from conftest import ROOT

OLD, NEW = ROOT / "testdata/demo/old", ROOT / "testdata/demo/new"
ENDLESS = "SELECT sum(value % 7) FROM range(1000000000000)"
PEOPLE = {"id": list(range(40)), "name": [f"person {n * n}" for n in range(40)]}


@pytest.mark.parametrize("form", ["json", "markdown", "html", "sql", "text"])
def test_a_diff_is_that_of_the_command(binary, form):
    diff = lakediff.diff(OLD, NEW)
    printed = subprocess.run([binary, "diff", OLD, NEW, "--format", form], capture_output=True, text=True, check=True)
    own = {"json": diff.to_json, "markdown": diff.to_markdown, "html": diff.to_html, "sql": diff.views, "text": diff.__repr__}
    assert own[form]().strip() == printed.stdout.strip()
    assert diff.breaking and len(diff) == 7


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_go_in_and_come_out(make):
    diff = lakediff.diff(make(PEOPLE), make({"id": PEOPLE["id"], "label": PEOPLE["name"]}))
    wanted = ["RENAME old.name TO new.label"]
    assert diff.to_arrow()["statement"].to_pylist() == wanted
    assert diff.to_pandas()["statement"].tolist() == wanted
    assert diff.to_polars()["statement"].to_list() == wanted


def test_the_library_and_the_row_numbers_make_no_difference():
    frame = pd.DataFrame(PEOPLE | {"kind": pd.Categorical(["a", "b"] * 20)})
    assert list(lakediff.diff(frame[frame.id % 7 > 0], pl.from_pandas(frame))) == []


def test_nothing_is_copied():
    table = pa.table({"n": range(1000)})
    back = lakediff.sql("SELECT * FROM t", t=table).to_arrow()
    assert back["n"].chunk(0).buffers()[1].address == table["n"].chunk(0).buffers()[1].address


def test_a_dictionary_is_a_lake():
    pets = {"pet": list(range(80)), "owner": [n * 7 % 40 for n in range(80)]}
    old = {"people": pl.DataFrame(PEOPLE), "pets": pl.DataFrame(pets), "cafes": OLD / "cafes.csv"}
    new = old | {"people": old["people"].drop("name"),
                 "pets": pl.DataFrame(pets | {"keeper": [PEOPLE["name"][n] for n in pets["owner"]]})}
    assert [row["statement"] for row in lakediff.diff(old, new)] == ["MOVE people.name TO pets.keeper WHERE people.id = pets.owner"]
    assert [row["child_columns"] for row in lakediff.foreign_keys({"people": old["people"], "pets": old["pets"]})] == [["owner"]]


def test_variables_are_tables_for_one_call():
    myPeople = pl.DataFrame(PEOPLE)  # noqa: F841
    reader = pa.table(PEOPLE).to_reader()
    session = lakediff.Session()
    assert list(session.sql("SELECT count(*) AS reader, max(id) AS n FROM myPeople")) == [{"reader": 40, "n": 39}]
    assert len(lakediff.sql("SELECT * FROM profile('myPeople')")) == 2
    assert reader.read_all().num_rows == 40
    assert [row for row in session.sql("SHOW TABLES") if row["table_schema"] == "public"] == []


def test_a_session_keeps_tables_and_settings(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n3\n4,5\n")
    session = lakediff.Session(memory_limit=2**28)
    session.register("people", pd.DataFrame(PEOPLE))
    session.register_lake(NEW)
    assert repr(session.sql("CREATE TABLE few AS SELECT * FROM people WHERE id < 3; SET lakediff.skip_bad_rows = true")) == ""
    assert list(session.sql("SELECT count(*) AS n FROM few JOIN orders ON false")) == [{"n": 0}]
    with pytest.warns(lakediff.LakediffWarning, match="t.csv") as caught:
        assert [row["rows"] for row in session.profile(tmp_path / "t.csv")] == [2, 2]
    assert caught[0].filename == __file__


def test_each_table_function_is_a_function():
    names = set(lakediff.session.FUNCTIONS)
    assert {"schema_diff", "profile", "read_table"} <= names <= set(dir(lakediff)) & set(dir(lakediff.Session()))
    assert list(inspect.signature(lakediff.similar_columns).parameters) == ["lake", "threshold"]
    by_sql = lakediff.sql(f"SELECT * FROM similar_columns('{OLD}', threshold => 0.5)")
    assert list(lakediff.similar_columns(OLD, threshold=0.5)) == list(by_sql) != []
    with pytest.raises(TypeError, match="limit"):
        lakediff.profile(OLD, limit=3)


def test_errors_have_types(tmp_path):
    with pytest.raises(lakediff.InputError) as caught:
        lakediff.diff(OLD, tmp_path / "gone")
    assert pickle.loads(pickle.dumps(caught.value)).path == str(tmp_path / "gone")
    with pytest.raises(lakediff.QueryError, match="nonsense"):
        lakediff.sql("SELECT nonsense")
    with pytest.raises(lakediff.QueryError, match="sample_rowz"):
        lakediff.Session(sample_rowz=3)
    with pytest.raises(lakediff.MemoryLimitError):
        lakediff.Session(memory_limit="1M").sql("SELECT jaccard(md5(value::TEXT), 'a') FROM range(300000)")
    with pytest.raises(TypeError, match="a path or a data frame"):
        lakediff.diff(object(), NEW)


def test_other_threads_run_and_ctrl_c_ends_a_call():
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        lakediff.sql(ENDLESS)
    assert list(lakediff.sql("SELECT 1 AS n")) == [{"n": 1}]


def test_a_terminal_shows_progress():
    child = pexpect.spawn(sys.executable, ["-c", f"import lakediff; lakediff.sql('{ENDLESS}')"], timeout=60)
    child.expect(r"lakediff: \d+ s")
    child.sendintr()
    child.expect("KeyboardInterrupt")


def test_a_forked_process_is_told_and_does_not_hang():
    script = "import os, lakediff\nlakediff.sql('SELECT 1')\nos.wait() if os.fork() else lakediff.sql('SELECT 1')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60, check=False)
    assert "'spawn'" in done.stderr


def test_the_module_is_the_command():
    done = subprocess.run([sys.executable, "-m", "lakediff", "diff", OLD, NEW, "--fail-on", "any"],
                          capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "7 changes in 4 of 4 tables, 5 breaking.")


def test_a_result_draws_its_first_rows_as_text():
    result = lakediff.sql("""SELECT '<script>' AS "<b>", NULL AS nothing FROM range(60)""")
    assert "<script>" not in result._repr_html_() and "<b>" not in result._repr_html_()
    assert result._repr_html_().count("<tr>") == 51
    assert repr(result).endswith("The first 50 of 60 rows.")
