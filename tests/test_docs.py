"""Every Python block in the docs runs. A page is one test module, in which tests named `*_fails` must fail."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import pytest_timing_contract
from pytest_timing_contract.cli import main
from pytest_timing_contract.findings import RULES
from pytest_timing_contract.plugin import hookspecs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def assert_shown(shown, printed):
    """Output that a page shows must be what is printed. Pages may wrap it, and cut it with three dots."""
    for part in shown.split("..."):
        assert " ".join(part.split()) in " ".join(printed.split())


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_examples_run(page, pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "docs" / "examples"))
    code = blocks(page, "python")
    pytester.makeconftest("\n".join(block for block in code if block.startswith("# conftest.py")))
    module = "\n".join(block for block in code if not block.startswith("# conftest.py"))
    pytester.makepyfile(test_page=module + "\ndef test_the_page_imports(): pass")
    result = pytester.runpytest_subprocess("-ptiming_contract", "-phypothesispytest", "--junitxml=junit.xml")

    cases = list(ElementTree.parse(pytester.path / "junit.xml").iter("testcase"))
    failed = {case.get("name") for case in cases if {"failure", "error"} & {child.tag for child in case}}
    assert failed == {case.get("name") for case in cases if case.get("name").partition("[")[0].endswith("_fails")}
    assert "test_the_page_imports" in {case.get("name") for case in cases}
    for shown in blocks(page, "text output"):
        assert_shown(shown, result.stdout.str())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings]


def test_the_reference_lists_each_option_and_hook():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("pytest_timing_contract/plugin/*.py"))
    names = re.findall(r'add(?:option|ini)\(\s*"(.*?)"', source)
    names += [name for name in vars(hookspecs) if name.startswith("pytest_")]
    assert len(names) > 10
    assert [name for name in names if f"`{name}" not in reference] == []


def test_each_rule_has_an_entry():
    entries = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/rules.md").read_text(encoding="utf-8"), flags=re.M)
    assert sorted(entries) == sorted(RULES)


def test_the_reference_lists_each_public_name():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [name for name in dir(pytest_timing_contract) if f"`{name}`" not in reference] == []


def test_type_checkers_see_each_public_name():
    source = Path(pytest_timing_contract.__file__).read_text(encoding="utf-8")
    assert sorted(re.findall(r" import (\w+) as \1$", source, flags=re.M)) == dir(pytest_timing_contract)


def test_the_sample_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    assert main(["check", "docs/examples/runs/healthy"]) == 0
    capsys.readouterr()
    [shown] = blocks(ROOT / "docs/check.md", "console")
    command, output = shown.split("\n", 1)
    assert main(command.split()[2:]) == 1
    assert_shown(output, capsys.readouterr().out)
