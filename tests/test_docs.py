import re
from pathlib import Path

from stateward import Settings

ROOT = Path(__file__).parents[1]


def test_each_test_that_a_guarantee_cites_exists():
    cited = re.findall(r"`(\S+\.py)::(\w+)`", (ROOT / "docs/guarantees.md").read_text())
    missing = [
        name for file, name in cited if f"def {name}(" not in (ROOT / "tests" / file).read_text()
    ]
    assert cited
    assert missing == []


def test_each_link_between_pages_leads_to_a_file():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\(([\w./-]+)[)#]", page.read_text())
    ]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_each_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"STATEWARD_{name.upper()}" not in page] == []
