"""The reports, as a browser, a Markdown parser and a JSON Schema validator see them."""

import csv
import io
import json
import subprocess

import jsonschema
import lakediff
import pyarrow as pa
import pytest
from conftest import ROOT
from markdown_it import MarkdownIt

OLD, NEW = ROOT / "testdata/demo/old", ROOT / "testdata/demo/new"
NAMES = ["<script>document.title='ran'</script>", "a|b", "=1+1", "``x` *y* [z](w)", '"><img src=x>', "</template></pre>"]


@pytest.fixture
def show(browser):
    page, trouble = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.on("pageerror", trouble.append)
    page.on("request", trouble.append)
    yield lambda html: page.set_content(html) or page
    page.close()
    assert trouble == []


def words(column, rows=30):
    return [f"secret{column}x{row * row}" for row in range(rows)]


def awkward():
    old = pa.table({"id": range(30)} | {f"c{n}": words(n) for n in range(len(NAMES))})
    return lakediff.diff({NAMES[0]: old}, {NAMES[0]: old.rename_columns(["id", *NAMES])})


def many(count):
    old = {f"t{n}": pa.table({"id": [1, 2], f"gone{n}": words(n, 2)}) for n in range(count)}
    return lakediff.diff(old, {name: table.select(["id"]) for name, table in old.items()})


def visible(page):
    return page.locator(".chip:visible").evaluate_all("chips => chips.map(chip => chip.dataset.kind)")


def test_a_line_joins_the_two_ends_of_a_move(show):
    page = show(lakediff.diff(OLD, NEW).to_html())
    move = page.locator("[data-kind=move]")
    assert "cafes.id = orders.cafe_id" in move.inner_text()
    move.click()
    page.wait_for_selector("path.selected[d]")
    line = page.locator("path.selected").evaluate("""path => [0, path.getTotalLength()].map(
        length => path.getPointAtLength(length).matrixTransform(path.getScreenCTM())).map(({x, y}) => [x, y])""")
    source, target = (page.locator(".card p.selected", has_text=name).bounding_box() for name in ("town", "deliver_to"))
    assert line[0] == pytest.approx([source["x"] + source["width"], source["y"] + source["height"] / 2], abs=1)
    assert line[1] == pytest.approx([target["x"], target["y"] + target["height"] / 2], abs=1)
    details = page.locator("#details").inner_text()
    assert "all 72 rows checked agree" in details and 'CREATE OR REPLACE VIEW old."cafes"' in details


def test_filters_and_keys(show):
    page = show(lakediff.diff(OLD, NEW).to_html())
    page.keyboard.press("/")
    page.keyboard.type("ORD")
    assert visible(page) == ["move", "copy", "add"]
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    assert page.locator("#details h2").inner_text().startswith("COPY coffees.origin")
    page.check("#breaking")
    assert visible(page) == ["move"] and page.locator("#details h2").count() == 0
    page.fill("#table", "")
    page.select_option("#kind", "recode")
    assert (visible(page), page.locator("section:visible").count(), page.inner_text("#count")) == (["recode"], 1, "1 of 7")


def test_themes(show):
    page = show(lakediff.diff(OLD, OLD).to_html())
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.click("#theme")
    assert page.evaluate(background) == light
    assert page.inner_text("h1") == "No schema changes in 4 tables."


def test_a_thousand_tables(show):
    diff = many(1000)
    page = show(diff.to_html())
    page.fill("#table", "t999")
    assert (visible(page), page.locator("section:visible").count()) == (["drop"], 1)
    assert len(diff.to_markdown().splitlines()) < 35 and "975 `drop`" in diff.to_markdown()


def test_the_notebook_shows_the_same_drawing(show):
    frame = show(lakediff.diff(OLD, NEW)._repr_html_()).frame_locator("iframe")
    frame.locator("[data-kind=recode]").click()
    assert "price * 100" in frame.locator("#details h2").inner_text()


def test_names_stay_text(show, binary):
    diff = awkward()
    page = show(diff.to_html())
    names = [row["to_column"] for row in diff]
    assert page.locator("section > :nth-child(3) p bdi").all_inner_texts() == names and sorted(names) == sorted(NAMES)
    for chip, name in zip(page.locator(".chip").all(), names, strict=True):
        chip.click()
        assert page.locator("#details h2").inner_text().endswith(name)
    assert page.title() != "ran" and page.locator("img").count() == 0

    parts = [part for block in MarkdownIt("commonmark").enable("table").parse(diff.to_markdown()) for part in block.children or []]
    assert [part.content for part in parts if part.type == "code_inline"] == [row["statement"] for row in diff]

    query = """SELECT '=1+1' AS "=2+2", '@SUM(A1)' AS b, '-5' AS c, '+49 (0) 30' AS d, -1 AS e"""
    printed = subprocess.run([binary, "sql", "--format", "csv", "-c", query], capture_output=True, text=True, check=True)
    assert list(csv.reader(io.StringIO(printed.stdout))) == [["'=2+2", *"bcde"], ["'=1+1", "'@SUM(A1)", "-5", "+49 (0) 30", "-1"]]


def test_no_report_holds_the_values_of_a_code_table():
    old = pa.table({"id": range(400), "town": words(0, 50) * 8})
    diff = lakediff.diff(old, old.set_column(1, "town", [[f"other{n * 7 % 50}" for n in range(50)] * 8]))
    assert [row["op"] for row in diff] == ["recode"] and "secret" in diff.views()
    assert "secret" not in diff.to_html() + diff.to_markdown() + diff.to_json() + repr(diff) + awkward().to_html()


def test_the_json_follows_its_schema(binary):
    schema = json.loads(subprocess.run([binary, "json-schema"], capture_output=True, check=True).stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    operations = list(lakediff.diff(OLD, NEW))
    jsonschema.validate(operations, schema)
    assert list(operations[0]) == schema["$defs"]["Operation"]["required"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate([operations[0] | {"op": "teleport"}], schema)


def test_bash_completes_an_option(binary):
    script = f"""source <('{binary}' completions bash); COMP_WORDS=(lakediff diff --fai); COMP_CWORD=2
                 _lakediff lakediff --fai diff; echo "${{COMPREPLY[@]}}" """
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout == "--fail-on\n"


def test_a_missing_row_draws_its_tree_with_names_as_text(show):
    people = pa.table({"id": [1, 2], NAMES[0]: [30, 40]})
    answer = lakediff.why_not(f'SELECT id FROM people WHERE id > 0 AND "{NAMES[0]}" > 35', "id = 1")
    assert not answer.in_result and len(people) == 2 and "»people.<script>" in repr(answer)
    page = show(answer._repr_html_()).frame_locator("iframe")
    assert page.locator("mark").all_inner_texts() == [f"people.{NAMES[0]} > 35"]
    assert page.locator("h1").inner_text() == "1 operator is at fault. With that relaxed, a row with the expected keys appears."


def test_a_missing_row_is_put_down_to_a_change():
    answer = lakediff.why_not_pattern("SELECT id FROM coffees WHERE price < 50", "id[3]", since=OLD, lake=NEW)
    assert [row["causes"] for row in answer if row["verdict"] == "blocking"] == [["RECODE coffees.price AS price * 100"]]
