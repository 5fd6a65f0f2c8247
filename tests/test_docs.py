"""The examples in the README, the manual and the docstrings run, and the links lead somewhere."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path
from urllib.parse import unquote

import pytest

import batchphys as bp

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(
    r"^(?P<not_run> *<!-- not run -->\n+)?(?P<indent> *)```(?P<language>[^\n]*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|(?:src|href)=\"([^\"]+)\"|^\[[^\]]+\]: +(\S+)", re.MULTILINE)


def run_examples(page):
    """Run a page's Python blocks in one namespace. Tracebacks give the page's own line numbers."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in FENCE.finditer(text):
        if block["language"].strip() == "python":
            source = re.sub(f"(?m)^{block['indent']}", "", block["code"])
            code = compile("\n" * text.count("\n", 0, block.start("code")) + source, page, "exec")
            if not block["not_run"]:
                exec(code, namespace)


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ +(.*)", prose_of(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in map("".join, LINK.findall(re.sub(r"`[^`\n]*`", "", prose_of(page)))):
        if not re.match(r"[a-z]+:", link):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (
                anchor and target.suffix == ".md" and anchor not in anchors_of(target)
            ):
                broken.append(link)
    return broken


@pytest.fixture
def as_a_reader(backend, tmp_path, monkeypatch):
    """Work in an empty folder, with each back end in turn as the default."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    for function in (bp.World.__init__, bp.integrate_transform):
        monkeypatch.setitem(function.__kwdefaults__, "backend", backend)
    assert bp.World().backend == backend


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, as_a_reader):
    run_examples(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert broken_links(page) == []


def test_docstring_examples(as_a_reader):
    package = Path(bp.__file__).parent
    attempted = 0
    for found in pkgutil.walk_packages([str(package)], "batchphys."):
        # Reading the source first avoids importing modules that need an extra and have no examples.
        if ">>>" in Path(found.module_finder.find_spec(found.name).origin).read_text(encoding="utf-8"):
            result = doctest.testmod(importlib.import_module(found.name), extraglobs={"bp": bp})
            assert not result.failed, found.name
            attempted += result.attempted
    assert attempted


def test_a_faulty_page_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n[a](#a-title) [b](page.md#none) ![c](gone.png)\n"
        "```python\nx = 1\n```\n<!-- not run -->\n```python\nx = 2\n```\n"
        "- In a list:\n  ```python\n  raise KeyError(x)\n  ```\n"
    )
    assert broken_links(page) == ["page.md#none", "gone.png"]
    with pytest.raises(KeyError, match="1"):
        run_examples(page)
    page.write_text("<!-- not run -->\n```python\nx = = 2\n```\n")
    with pytest.raises(SyntaxError):
        run_examples(page)


def test_the_api_reference_is_up_to_date():
    built = runpy.run_path(str(ROOT / "docs" / "build_api.py"))
    assert built["PAGE"].read_text(encoding="utf-8") == built["page"](), "run: python docs/build_api.py"
