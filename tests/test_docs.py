"""The manual's examples run, its links lead somewhere, and its reference is whole."""

import doctest
import re
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest

import mixtab as mt
from mixtab import limits
from mixtab.families.registry import FAMILIES
from mixtab.model.membership import MEMBERSHIPS

ROOT = Path(__file__).parents[1]
DOCS, SOURCE = ROOT / "docs", ROOT / "src"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
TUTORIAL = DOCS / "tutorial.md"
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if re.search(r">>> (?!.*doctest: \+SKIP)", path.read_text(encoding="utf-8"))
]

pytestmark = pytest.mark.filterwarnings("error::mixtab.ConvergenceWarning")


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a page's examples as one script and gives its variables. The classes that it defines are then forgotten."""

    def run_page(page):
        variables = {"__name__": "example"}
        exec(compile("\n".join(examples(page)), page.name, "exec"), variables)
        return variables

    monkeypatch.chdir(tmp_path)
    with patch.dict(FAMILIES), patch.dict(MEMBERSHIPS):
        yield run_page


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page) and page != TUTORIAL], ids=lambda p: p.name)
def test_examples_run(page, run):
    run(page)


def test_the_tutorial_finds_what_it_says(run):
    found = run(TUTORIAL)
    sweep, fit, segmented = found["sweep"], found["fit"], found["segmented"]
    assert (sweep.best_k, sweep.settled) == (4, True)
    assert fit.check().flagged_columns.empty and fit.check().flagged_pairs.empty
    assert (segmented["found"].astype(str).str.lower() == segmented["segment"]).mean() > 0.95
    churn = fit.describe(segmented, ["churned"]).set_index("cluster")["mean"]
    assert churn["Lapsed"] > 0.5 and churn["Big spenders"] < 0.1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_docstrings(module):
    failed, attempted = doctest.testmod(import_module(module), extraglobs={"mt": mt})
    assert attempted and not failed


def test_the_reference_has_every_public_name():
    listed = re.findall(r":: mixtab\.(\w+)", (DOCS / "reference.md").read_text(encoding="utf-8"))
    assert set(mt.__all__) - set(listed) == set()


def test_the_limits_page_has_the_limits_in_force():
    page = (DOCS / "limits.md").read_text(encoding="utf-8")
    assert [name for name, value in vars(limits).items() if name.isupper() and f"{value:,}" not in page] == []
