"""What the manual's pages point to exists, and their generated parts are current."""

import ast
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

from statrec_ros.cli.main import COMMANDS, main
from statrec_ros.cli.reference import current_pages

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = "|".join(path.parent.name for path in ROOT.glob("statrec_ros/*/__init__.py"))
NAME = re.compile(rf"`(?:statrec_ros\.)?((?:{FOLDERS})\.[\w.]+)(?<!\.md)(?<!\.py)`")
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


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


@pytest.mark.parametrize("name", ["method.md", "appearance.md"])
def test_every_formula_names_a_function(name):
    rows = re.findall(r"^\| \d(?:\.\d)? \|.*\| (.*) \|$", prose_of(ROOT / "docs" / name), re.M)
    assert rows
    for functions in rows:
        assert NAME.findall(functions) == re.findall("`(.*?)`", functions) != []


@every_page
def test_examples_import_what_exists(page):
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        for statement in ast.parse(block).body:
            if ast.unparse(statement).startswith("from statrec_ros"):
                assert all(resolve_name(f"{statement.module}:{a.name}") for a in statement.names)


def test_the_reference_is_current():
    for page, text in current_pages(ROOT / "docs").items():
        assert page.read_text() == text, "run: make docs"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_shown(command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
