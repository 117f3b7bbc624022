"""Amounts as payroll systems export them."""

import pytest

import audit_lib
from tests.support import main, one

KEYS = {"groups": "sex", "count": "n"}


@pytest.fixture
def payroll(tmp_path):
    (path := tmp_path / "payroll.csv").write_text(
        "sex,overtime,bonus,n\n"
        'F,  -  ,($10.00),75\nF," 2,000.00 ",$ -  ,25\nM,  -  ,$-,50\nM," 1,000.00 ",$30.00,50\n'
    )
    return path


def means(path, metric="mean", **keys):
    rates = audit_lib.check(path, **KEYS, **keys).rates
    return [one(rates, group=group, metric=metric)["value"] for group in "FM"]


def test_brackets_are_negative_and_a_dash_with_a_currency_is_zero(payroll):
    assert means(payroll, amount="bonus") == pytest.approx([-7.5, 15])


@pytest.mark.parametrize(
    ("keys", "metric"),
    [
        ({"amount": "overtime"}, "mean"),
        ({"amount": "bonus", "own_metrics": {"extra": {"of": "overtime", "worse": "lower"}}}, "extra"),
    ],
)
def test_a_bare_dash_stops_the_audit_until_it_is_explained(payroll, keys, metric):
    with pytest.raises(audit_lib.InputError, match=r"'overtime'.*'-'.*overtime: accounting.*missing"):
        means(payroll, **keys)
    as_zero = {"types": {"overtime": "accounting"}}
    assert means(payroll, metric, **keys, **as_zero) == pytest.approx([500, 500])
    assert means(payroll, metric, **keys, missing="-") == pytest.approx([2000, 1000])
    assert means(payroll, metric, **keys, **as_zero, missing="-") == pytest.approx([500, 500])


@pytest.mark.parametrize(("flag", "rows"), [("--types overtime=accounting", 200), ("--missing=-", 75)])
def test_the_flags_in_the_message_work(payroll, capsys, flag, rows):
    command = ["check", str(payroll), "--groups=sex", "--count=n", "--amount=overtime"]
    assert main(command) == 2
    assert flag in capsys.readouterr().err
    assert main([*command, *flag.split()]) == 0
    assert f"{rows} rows audited" in capsys.readouterr().out
