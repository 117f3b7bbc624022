import json
import subprocess
import sys

import pytest

import audit_lib
from tests.support import ROOT, confusion_rows, main

FLAGS = ["--groups", "g", "--label", "y", "--decision", "p", "--count", "n"]
FIELDS = {
    "rates": "attribute group metric numerator denominator value low high insufficient",
    "gaps": "attribute group reference metric difference low high status significant",
    "impact": "attribute group reference ratio low high status significant",
    "parity": "attribute statistical_parity_difference equalised_odds_difference verdict",
    "data_gaps": "attribute group metric denominator records_needed",
}


@pytest.fixture
def file(tmp_path):
    groups = {"M": (378, 72, 90, 360), "F": (144, 96, 36, 324), "女性\x1b[2J": (0, 0, 1, 1)}
    confusion_rows(**groups).to_csv(tmp_path / "t.csv", index=False)
    return str(tmp_path / "t.csv")


def test_json_has_the_promised_fields_and_null_for_undefined(file, capsys):
    assert main(["check", file, *FLAGS, "--json"]) == 0
    result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert result["rows"] == 1502
    for table, fields in FIELDS.items():
        assert list(result[table][0])[: len(fields.split())] == fields.split()
    assert [rate["value"] for rate in result["rates"] if rate["metric"] == "tpr"] == [0.6, 0.84, None]


def test_a_small_group_is_critical_here_as_in_a_report(tmp_path, capsys):
    confusion_rows(M=(378, 72, 90, 360), T=(0, 12, 0, 12)).to_csv(tmp_path / "t.csv", index=False)
    main(["check", str(tmp_path / "t.csv"), *FLAGS])
    assert "EXCEEDS THE CRITICAL LIMIT" in capsys.readouterr().out


def test_the_table_is_aligned_with_the_worst_first(file, capsys):
    main(["check", file, *FLAGS])
    text = capsys.readouterr().out
    header, _, worst, *rest = text.splitlines()[2:]
    assert worst.split()[:3] == ["g", "F", "M"]
    assert worst.index("EXCEEDS THE CRITICAL") == header.index("result") == rest[0].index("EXCEEDS THE LIMIT")
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("flags", "status"),
    [([], 1), (["--targets", "0.5", "--limits", "impact_warning=0.5,impact_critical=0.4,harm_ratio=2"], 0)],
)
def test_the_gate(file, flags, status):
    assert main(["check", file, *FLAGS, "--gate", *flags]) == status


def test_flags_for_mappings_and_switches(file, capsys):
    flags = [
        "--reference",
        "g=women",
        "--coding",
        "g=F:women,M:men",
        "--adverse",
        "true",
        "--intersectional=false",
    ]
    main(["check", *flags, file, *FLAGS, "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["references"], bool(result["harm_ratios"])) == ({"g": "women"}, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "absent.csv", *FLAGS], "absent.csv"),
        (["check", "{}", *FLAGS, "--lable", "y"], "Did you mean '--label'"),
        (["check", "{}", *FLAGS, "--min-count", "many"], "'min_count' is 'many'"),
        (["check", "{}", "--groups", "g"], "give `decision`"),
        (["check", "{}", "--groups", "g", "--score", "n"], "`threshold`"),
        (["chek"], "Did you mean 'check'"),
    ],
)
def test_bad_input_is_one_line_and_status_2(file, capsys, arguments, message):
    assert main([word.format(file) for word in arguments]) == 2
    captured = capsys.readouterr()
    assert (captured.out, captured.err.count("\n"), message in captured.err) == ("", 1, True)


def test_check_loads_no_heavy_library():
    script = (
        "import sys; from audit_lib.cli.main import main; main(['check', 'params/worked_example.yaml']);"
        "print({'scipy', 'sklearn', 'matplotlib', 'statsmodels', 'shap', 'papermill'} & "
        "set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).endswith("set()\n")


def test_a_mapping_may_be_given_as_json(file, capsys):
    assert main(["check", file, *FLAGS, "--reference", '{"g": "F"}', "--json"]) == 0
    assert {gap["reference"] for gap in json.loads(capsys.readouterr().out)["gaps"]} == {"F"}
    assert main(["check", file, *FLAGS, "--reference", "{g: F}"]) == 2


def test_the_version_and_the_commands_are_printed(capsys):
    assert (main(["--version"]), capsys.readouterr().out.strip()) == (0, audit_lib.__version__)
    assert main(["--help"]) == 0 and {"run", "check", "verify"} <= set(capsys.readouterr().out.split())
