"""The manual agrees with the code, and its examples run."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from app.settings import ENV_PREFIX

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_page(page):
    return page.read_text(encoding="utf-8")


def find_anchors(page):
    titles = re.findall(r"^#+ (.*)", read_page(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_generated_pages_are_up_to_date():
    for path, text in runpy.run_path(ROOT / "scripts" / "reference")["render_pages"]().items():
        assert read_page(path) == text, "run scripts/reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_settings_exist(page):
    for target, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        linked_path = page.parent / target if target else page
        assert linked_path.exists()
        assert not anchor or anchor in find_anchors(linked_path)
    reference_text = read_page(ROOT / "docs" / "settings.md") + read_page(
        ROOT / "docs" / "testing.md"
    )
    assert [
        name
        for name in re.findall(rf"{ENV_PREFIX}\w+", read_page(page))
        if name not in reference_text
    ] == []


def test_readme_links_to_every_page():
    assert [
        page.name for page in PAGES[1:] if f"(docs/{page.name})" not in read_page(PAGES[0])
    ] == []


def test_readme_replay_example_matches_output():
    command, expected_output = re.search(
        r"\$ \.venv/bin/(.*)\n([^`]*)", read_page(PAGES[0])
    ).groups()
    program, *arguments = shlex.split(command)
    output = subprocess.check_output(
        [Path(sys.executable).with_name(program), *arguments], cwd=ROOT, text=True
    )
    assert set(expected_output.splitlines()) <= set(output.splitlines())
