"""The manual stays in step with the source, and its links lead somewhere."""

import re
import subprocess

from portal.server_config import Config
from tests.manual import reference
from tests.support.portal import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """Each link within the checkout: its file and its anchor."""
    for target in re.findall(r"\]\(([^)]+)\)", prose_of(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_generated_tables_are_those_of_the_declarations():
    pages = reference.generated_pages()
    stale = [path.name for path, text in pages.items() if path.read_text() != text]
    assert not stale, "Run scripts/reference"
    assert set(re.findall(r"generated: (\w+)", "".join(pages.values()))) == set(reference.BLOCKS)


def test_every_link_and_anchor_resolves():
    anchors = {page: anchors_of(page) for page in PAGES}
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors[file])
    ]
    assert broken == []


def test_readme_lists_every_page():
    assert set(PAGES[1:]) - {file for file, _ in links_of(ROOT / "README.md")} == set()


def test_every_page_that_the_source_names_exists():
    folders = ["accounts", "benchmarks", "deploy", "portal", "scripts", "templates", "tests"]
    search = ["grep", "-rhoIE", r"docs/[a-z/-]+\.md", *folders]
    named = subprocess.run(search, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert [path for path in named.split() if not (ROOT / path).exists()] == []


def test_every_setting_is_on_the_page_of_settings():
    from_options = {"BENCHYARD_BIND", "BENCHYARD_PORT"}  # `benchyard up` sets these itself
    names = {field.alias for field in Config.model_fields.values()} - from_options
    listed = re.findall(r"`([A-Z_]+)`", (ROOT / "docs/reference/settings.md").read_text())
    assert names - set(listed) == set()
