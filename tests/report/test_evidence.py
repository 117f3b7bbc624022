"""Each figure in a finding is a cell of a table that it cites, and its link opens on that figure."""

import re

import numpy as np
import pytest

from tests.support import ROOT, Stored, conclusion_of, visible_text, work_through

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("unrendered")]

NUMBER = re.compile(r"−?\d(?:[\d,]*\d)?(?:\.\d+)?")
# Figures that are worked out from cells or the volume, and settings, are in no table.
DERIVED = re.compile(
    "Number affected|The gap added up|Decisions a year|Rows audited|Limit|Ratio of "
    "the two|Groups with too few|.* difference, as a share|Identifiers exposed|More than at"
)
# What was planted in each example, as its report must tell it.
PLANTED = {
    "pricing": ["premium is higher for migrant drivers", "The spread in each group"],
    "ranking": ["shortlisted is lower for the “50+” group", "Average exposure"],
    "funnel": ["most of all in Engineering", "screen stage in Engineering", "women is widest at the screen"],
    "monitoring": ["women has widened since 2025-09", "The treatment changed"],
}


def numbers(text):
    return NUMBER.findall(text.replace("95%", ""))


def cells_cited(run, finding):
    """Every number in the cited tables' rows about its groups, as a sentence could give it."""
    cells = []
    for link in finding.evidence:
        if link.endswith(".csv"):
            table = run.load(link.removeprefix("metrics/").removesuffix(".csv"))
            if "attribute" in table:
                table = table[table["attribute"].isin([finding.attribute, *finding.covers])]
            cells += table.select_dtypes("number").to_numpy(dtype=float).ravel().tolist()
    cells = np.abs(cells)
    with np.errstate(divide="ignore"):
        return np.concatenate([cells, 100 * cells, 100 * (1 - cells), 1 / cells])


def assert_figures_are_cells(run):
    findings = conclusion_of(run).findings
    assert findings
    for finding in findings:
        said = " ".join([finding.claim, finding.magnitude, finding.cause, finding.rejected, finding.advice])
        said = re.sub(r"“[^”]*”|\d{4}-\d\d", "", said)
        listed = numbers(" ".join(map(" ".join, finding.figures))) + numbers(run.params.model_dump_json())
        assert set(numbers(said)) <= set(listed), finding.id
        cells = cells_cited(run, finding)
        for name, text in finding.figures:
            for shown in [] if DERIVED.match(name) or "<" in text else numbers(text):
                half = 0.5001 * 10 ** -len(shown.partition(".")[2])
                value = float(shown.replace(",", "").lstrip("−"))
                clipped = "supports" in name and value in (0, 100)
                assert clipped or (np.abs(cells - value) <= half).any(), (finding.id, name, shown)


@pytest.mark.parametrize("name", PLANTED)
def test_an_example_tells_what_was_planted_in_figures_that_are_cells(name, tmp_path, small_forest):
    worked = work_through(tmp_path, params_file=ROOT / f"params/{name}.yaml")
    assert worked.conclusion.verdict == "do_not_deploy"
    assert [text for text in PLANTED[name] if text not in worked.report] == []
    assert_figures_are_cells(worked.run)


def test_so_is_each_in_the_eu_example_whose_law_is_on_the_first_screen(tmp_path, small_forest):
    worked = work_through(tmp_path, params_file=ROOT / "params/eu_ai_act.yaml", **{"synthetic.rows": 3000})
    assert_figures_are_cells(worked.run)
    page = worked.pages["05_write_findings"]
    assert 'href="#records-eu_ai_act"' in page.partition("<h2")[0] and 'id="records-eu_ai_act"' in page
    needed = int(re.search(r"needed is about (\d+)", worked.kinds["representation"].action)[1])
    assert needed in set(worked.run.load("eu_ai_act_data_gaps")["records_needed"])
    assert f"Collect about {needed} more records" in worked.report


@pytest.mark.parametrize("name", ["pay", "nyc_ll144"])
def test_so_is_each_in_the_examples_that_the_manual_runs(finished, name):
    assert_figures_are_cells(Stored(finished(name, ROOT / f"params/{name}.yaml")))


@pytest.fixture(params=["loans", "worked"])
def folder(request, finished):
    name = {"loans": "loans", "worked": "worked_example"}[request.param]
    return finished(request.param, ROOT / f"params/{name}.yaml")


def test_so_is_each_in_a_run_on_real_kernels(folder):
    assert_figures_are_cells(Stored(folder))


def test_each_link_opens_on_its_own_finding_s_figures(folder):
    report = (folder / "report.html").read_text()
    for number, finding in enumerate(conclusion_of(Stored(folder)).findings, 1):
        card = report.split(f'id="finding-{number}"')[1].split("</article>")[0]
        page, anchor = re.search(r'href="(notebooks/[^#]+)#([^"]+)"', card).groups()
        panel = (folder / page).read_text().split(f'id="{anchor}">')[1].split("</table>")[0]
        assert f"Back to finding {number}" in panel
        assert all(text in visible_text(panel) for _, text in finding.figures), finding.id


def cited_cells(folder):
    for number, finding in enumerate(conclusion_of(Stored(folder)).findings, 1):
        page, anchor = finding.evidence[0].split("#")
        cell = (folder / page).read_text().split(f'id="{anchor}">')[1].split('<div class="cell"')[0]
        yield number, finding, cell


def test_the_row_is_marked_with_a_way_back_beside_it(folder):
    for number, finding, cell in cited_cells(folder):
        rows = re.findall(r'<tr class="cited">.*?</tr>', cell, flags=re.DOTALL)
        assert any(f'href="../report.html#finding-{number}"' in row for row in rows), finding.id


def test_the_marked_row_of_the_cell_s_own_table_is_in_the_finding_s_units(loans_run):
    move = next(Stored(loans_run).load("neutralised").query("role == 'proxy'").itertuples())
    cell = next(cell for _, finding, cell in cited_cells(loans_run) if finding.kind == "proxy")
    (row,) = re.findall(r'<tr class="cited">.*?</tr>', cell, flags=re.DOTALL)
    assert f"{move.feature} {100 * move.gap:.1f} points {100 * move.gap_without:.1f} points" in visible_text(
        row
    )
