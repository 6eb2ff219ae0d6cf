"""What the manual points to is there."""

import re

import pytest

from harness.processes import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")
SOURCE_PATH = re.compile(r"`((?:broker|storage|protocol|tests|harness|bench)/[\w/]*(?:\.py)?)`")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in LINK.findall(page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@each_page
def test_named_source_files_exist(page):
    named = SOURCE_PATH.findall(page.read_text())
    assert not [name for name in named if not (REPOSITORY / name).exists()]


def test_the_readme_lists_every_page():
    linked = {REPOSITORY / name for name, _ in LINK.findall((REPOSITORY / "README.md").read_text())}
    assert set(REPOSITORY.glob("docs/*.md")) <= linked
