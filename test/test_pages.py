"""What the manual's pages point to exists, and their generated parts are current."""

import ast
import re
import runpy
from pathlib import Path
from pkgutil import resolve_name

import pytest

from statrec_ros.cli.main import COMMANDS, main
from statrec_ros.localization.detection import Reason

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = "|".join(path.parent.name for path in ROOT.glob("statrec_ros/*/__init__.py"))
NAME = re.compile(rf"`(?:statrec_ros\.)?((?:{FOLDERS})\.[\w.]+)(?<!\.md)(?<!\.py)`")
FLAG = re.compile(r"--[a-z-]+")
METHOD, REFERENCE = ROOT / "docs/method.md", ROOT / "docs/reference.md"
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def examples_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def links_of(page):
    """Pairs of a file and an anchor."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in targets]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings}


@every_page
def test_links_resolve(page):
    for file, anchor in links_of(page):
        assert file.exists()
        assert not anchor or anchor in anchors_of(file), f"{file.name} lacks #{anchor}"


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {file for file, _ in links_of(PAGES[0])}


@every_page
def test_named_functions_exist(page):
    for name in NAME.findall(prose_of(page)):
        # Nodes need ROS, which the core's tests do without.
        assert name.startswith("nodes.") or resolve_name(f"statrec_ros.{name}")


@pytest.mark.parametrize("heading", ["The point mixture", "The appearance density"])
def test_every_formula_names_a_function(heading):
    section = prose_of(METHOD).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| \d(?:\.\d)? \|.*\| (.*) \|$", section, re.M)
    assert rows
    for functions in rows:
        assert NAME.findall(functions) == re.findall("`(.*?)`", functions) != []


@every_page
def test_examples_import_what_exists(page):
    for block in examples_of(page):
        for statement in ast.parse(block).body:
            if ast.unparse(statement).startswith("from statrec_ros"):
                module = resolve_name(statement.module)
                assert all(hasattr(module, alias.name) for alias in statement.names)


def test_the_orthographic_example_finds_the_pose():
    (example,), names = [block for block in examples_of(METHOD) if "orthographic" in block], {}
    exec(example, names)
    assert names["pose"].matrix == pytest.approx(names["truth"].matrix, abs=0.02)
    assert names["pose"].offset == pytest.approx(names["truth"].offset, abs=0.001)


def test_the_reference_is_current():
    current_page = runpy.run_path(str(ROOT / "docs/write_reference.py"))["current_page"]
    assert REFERENCE.read_text() == current_page(REFERENCE), "run: make docs"


@pytest.mark.parametrize("reason", Reason, ids=lambda reason: reason.value)
def test_every_reason_is_documented(reason):
    assert f"`{reason.value}`" in prose_of(REFERENCE)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_every_flag_of_the_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    usage = capsys.readouterr().out.partition("\n\n")[0]
    rows = [line.split(" | ") for line in prose_of(REFERENCE).splitlines()]
    own = [row[0] for row in rows if any(command in cell.split(", ") for cell in row[1:-1])]
    assert set(FLAG.findall(usage)) == set(FLAG.findall(" ".join(own)))
