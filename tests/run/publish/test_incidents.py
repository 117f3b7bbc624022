import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from audit_lib.findings.record import Conclusion
from audit_lib.run import publish as posting
from audit_lib.run.publish import deliver, save_card_and_incident, send_out
from tests.run.publish.receiver import SECRET, receiving
from tests.support import Params, create_run, file_hashes, finish, main


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(posting, "_PAUSES", [0 for _ in posting._PAUSES])


@pytest.fixture
def run_with(tmp_path, audit_of):
    def run(women=(100, 500), men=(300, 500), *, finished=True):
        made = create_run(Params(name="einstellung-人事"), tmp_path)
        audit = audit_of({"f": women, "m": men})
        save_card_and_incident(made.folder, made.manifest, Conclusion(audit.verdict, "", []), audit)
        if finished:
            finish(made)
        return made

    return run


@pytest.fixture
def incidents(tmp_path, capsys):
    def listed(*flags):
        status = main(["incidents", "--outputs", str(tmp_path), "--json", *flags])
        printed = capsys.readouterr()
        assert SECRET not in printed.out + printed.err
        return status, json.loads(printed.out)

    return listed


@pytest.mark.parametrize(("women", "expected"), [((180, 500), False), ((179, 500), True), ((1, 29), False)])
def test_an_incident_takes_a_ratio_under_the_limit_in_a_sufficient_group(run_with, women, expected):
    assert (run_with(women).folder / "incident.json").exists() == expected


def test_the_record_says_when_chance_could_explain_the_ratio(run_with, incidents):
    run_with((4, 40), (8, 40))
    _, [incident] = incidents()
    assert incident["text"].endswith("1 critical impact ratio (1 not significant).")
    assert [(row["group"], row["ratio"], row["significant"]) for row in incident["ratios"]] == [
        ("f", 0.5, False)
    ]
    assert incident["delivery"]["state"] == "not_sent"


def test_a_busy_webhook_is_tried_again_and_told_once(webhook, run_with, incidents):
    webhook.statuses = [503, 429]
    run = run_with()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(deliver, [run.folder] * 3))
    assert incidents("--send")[1][0]["delivery"]["tries"] == 3
    assert [status for status, _, _ in webhook.posts] == [503, 429, 200]
    assert len({key for _, key, _ in webhook.posts}) == 1
    assert webhook.posts[-1][2] == json.loads((run.folder / "incident.json").read_text())


@pytest.mark.parametrize(("status", "tries"), [(500, 4), (404, 1), (302, 1)])
def test_a_failed_delivery_is_visible_and_can_be_repeated(
    webhook, run_with, incidents, tmp_path, status, tries
):
    webhook.otherwise = status
    run, said = run_with(), []
    send_out(run.folder, None, said.append)
    assert f"not delivered: the webhook answered {status}" in said[0]
    assert len(webhook.posts) == tries
    assert incidents()[1][0]["delivery"]["state"] == "failed"
    assert incidents("--send")[0] == 3

    webhook.otherwise = 204
    exit_status, [incident] = incidents("--send")
    assert (exit_status, incident["delivery"]["state"], incident["delivery"]["error"]) == (
        0,
        "delivered",
        None,
    )
    assert file_hashes(run.folder) == run.manifest["files"]
    assert not any(SECRET in path.read_text() for path in tmp_path.rglob("*") if path.is_file())


def test_errors_never_repeat_the_address(monkeypatch, run_with, incidents):
    with receiving() as closed:
        run_with()
    for address, words in ((closed.address, "could not be reached"), (SECRET, "is not an http")):
        monkeypatch.setenv("BIAS_AUDIT_INCIDENT_WEBHOOK", address)
        assert words in incidents("--send")[1][0]["delivery"]["error"]


def test_a_run_stopped_before_sending_is_pending_and_an_unfinished_one_is_not_listed(
    webhook, run_with, incidents
):
    run = run_with()
    run_with(finished=False)
    assert [(one["id"], one["delivery"]["state"]) for one in incidents()[1]] == [(run.folder.name, "pending")]


def test_the_table_and_the_errors(run_with, tmp_path, capsys):
    run = run_with()
    assert main(["incidents", "--outputs", str(tmp_path)]) == 0
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.split() == f"{run.folder.name} not sent 0 1 critical impact ratio".split()
    assert main(["incidents", "--outputs", str(tmp_path), "--send"]) == 2
    assert "Set BIAS_AUDIT_INCIDENT_WEBHOOK" in capsys.readouterr().err
    assert main(["incidents", "--outputs", str(tmp_path / "absent")]) == 2


def test_a_rate_limit_is_waited_out_or_left_for_later(webhook, run_with, incidents, monkeypatch):
    waits = []
    monkeypatch.setattr(posting.time, "sleep", waits.append)
    webhook.statuses, webhook.retry_after = [429], "20"
    run_with()
    assert (incidents("--send")[0], waits) == (0, [0, 20])

    webhook.statuses, webhook.retry_after = [429], "3600"
    run_with()
    assert [incidents("--send")[0] for _ in range(2)] == [3, 3]
    assert [status for status, _, _ in webhook.posts] == [429, 200, 429]
