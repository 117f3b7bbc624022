import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.run.publish.receiver import SECRET, receiving
from tests.support import edit_manifest, file_hashes, main, manifest_of


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses between tries, which take no time."""
    monkeypatch.setattr("time.sleep", (waits := []).append)
    return waits


@pytest.fixture
def run_with(publish, monkeypatch):
    """A run whose incident has not been sent, unless `sending`."""

    def run(women=(100, 500), men=(300, 500), *, sending=False, **others):
        with monkeypatch.context() as unset:
            if not sending:
                unset.delenv("BIAS_AUDIT_INCIDENT_WEBHOOK", raising=False)
            return publish({"f": women, "m": men, **others}, name="einstellung-人事")

    return run


@pytest.fixture
def incidents(tmp_path, capsys):
    def listed(*flags):
        status = main(["incidents", "--outputs", str(tmp_path / "outputs"), "--json", *flags])
        printed = capsys.readouterr()
        assert SECRET not in printed.out + printed.err
        return status, json.loads(printed.out)

    return listed


@pytest.mark.parametrize(("women", "expected"), [((180, 500), False), ((179, 500), True), ((1, 29), False)])
def test_an_incident_takes_a_ratio_under_the_limit_in_a_sufficient_group(run_with, women, expected):
    assert (run_with(women).folder / "incident.json").exists() == expected


def test_those_who_did_not_disclose_their_group_raise_no_incident(run_with):
    assert not (run_with((150, 1000), (160, 1000), Declined=(3, 300)).folder / "incident.json").exists()


def test_the_record_says_when_chance_could_explain_the_ratio(run_with, incidents):
    run_with((4, 40), (8, 40))
    _, [incident] = incidents()
    assert incident["text"].endswith("1 critical impact ratio (1 not significant).")
    assert [(row["group"], row["ratio"], row["significant"]) for row in incident["ratios"]] == [
        ("f", 0.5, False)
    ]
    assert incident["delivery"]["state"] == "not_sent"


def test_a_busy_webhook_is_tried_again_and_told_once(webhook, run_with, incidents, capsys):
    webhook.statuses = [503, 429]
    run = run_with()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(main, [["incidents", "--outputs", str(run.folder.parent), "--send"]] * 3))
    capsys.readouterr()
    assert incidents("--send")[1][0]["delivery"]["tries"] == 3
    assert [status for status, _, _ in webhook.posts] == [503, 429, 200]
    assert len({key for _, key, _ in webhook.posts}) == 1
    assert webhook.posts[-1][2] == json.loads((run.folder / "incident.json").read_text())


@pytest.mark.parametrize(("status", "tries"), [(500, 4), (404, 1), (302, 1)])
def test_a_failed_delivery_is_visible_and_can_be_repeated(
    webhook, run_with, incidents, tmp_path, capsys, status, tries
):
    webhook.otherwise = status
    run = run_with(sending=True)
    assert f"not delivered: the webhook answered {status}" in capsys.readouterr().err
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
    assert file_hashes(run.folder) == manifest_of(run)["files"]
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_errors_never_repeat_the_address(monkeypatch, run_with, incidents):
    with receiving() as closed:
        run_with()
    for address, words in ((closed.address, "could not be reached"), (SECRET, "is not an http")):
        monkeypatch.setenv("BIAS_AUDIT_INCIDENT_WEBHOOK", address)
        assert words in incidents("--send")[1][0]["delivery"]["error"]


def test_a_run_stopped_before_sending_is_pending_and_an_unfinished_one_is_not_listed(
    webhook, run_with, incidents, monkeypatch, tmp_path
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    edit_manifest(unfinished := run_with(), status="running")
    monkeypatch.setattr("time.sleep", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_with(sending=True)
    (stopped,) = {path.name for path in tmp_path.glob("outputs/[0-9]*")} - {unfinished.folder.name}
    assert [(one["id"], one["delivery"]["state"]) for one in incidents()[1]] == [(stopped, "pending")]


def test_the_table_and_the_errors(run_with, tmp_path, capsys):
    run = run_with()
    assert main(["incidents", "--outputs", str(tmp_path / "outputs")]) == 0
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.split() == f"{run.folder.name} not sent 0 1 critical impact ratio".split()
    assert main(["incidents", "--outputs", str(tmp_path / "outputs"), "--send"]) == 2
    assert "Set BIAS_AUDIT_INCIDENT_WEBHOOK" in capsys.readouterr().err
    assert main(["incidents", "--outputs", str(tmp_path / "absent")]) == 2


def test_a_rate_limit_is_waited_out_or_left_for_later(webhook, run_with, incidents, waits):
    webhook.statuses, webhook.retry_after = [429], "20"
    run_with()
    assert (incidents("--send")[0], waits) == (0, [0, 20])

    webhook.statuses, webhook.retry_after = [429], "3600"
    run_with()
    assert [incidents("--send")[0] for _ in range(2)] == [3, 3]
    assert [status for status, _, _ in webhook.posts] == [429, 200, 429]
