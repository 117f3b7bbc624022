import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import pytest
import requests

from tests.run.publish.receiver import SECRET
from tests.service.client import TOKEN, needs_extra, request_for
from tests.service.processes import eventually
from tests.service.tables import selecting
from tests.support import main

pytestmark = [needs_extra, pytest.mark.xdist_group("service")]


def women(result):
    return next(row for row in result["groups"] if row["group"] == "female")


def test_an_evaluation_is_a_run_that_can_be_listed_fetched_verified_and_compared(service, data):
    fair, unfair = (
        service.evaluate((data / name).as_uri(), "a/b").json() for name in ("fair.csv", "unfair.csv")
    )
    assert (fair["model_id"], fair["overall_pass"], women(fair)["dir"]) == ("a/b", True, 0.94)
    assert (unfair["overall_pass"], unfair["verdict"]) == (False, "do_not_deploy")
    assert fair["data_sha256"] == hashlib.sha256((data / "fair.csv").read_bytes()).hexdigest()

    ids = [fair["evaluation_id"], unfair["evaluation_id"]]
    assert [one["evaluation_id"] for one in service.listed(model_id="a/b")] == ids[::-1]
    assert [one["evaluation_id"] for one in service.listed(model_id="a/b", offset=1, limit=1)] == ids[:1]
    assert service.listed(model_id="a-b") == []
    assert service.call("GET", f"evaluations/{ids[0]}").json() == fair

    folders = [service.outputs / name for name in ids]
    assert json.loads((folders[0] / "manifest.json").read_text())["engine"] == "check"
    assert main(["verify", str(folders[1]), "--rerun"]) == 0
    assert main(["compare", *map(str, folders)]) == 0


def test_the_page_has_the_heatmap_keeps_names_as_text_and_its_links_work(service, data):
    name = "<script>人</script>"
    frame = selecting(50).assign(age_band=[name, "old"] * 200)
    frame.to_parquet(data / "names.parquet")
    uri = (data / "names.parquet").as_uri()
    result = service.evaluate(uri, name, protected_features=["gender", "age_band"]).json()
    address = f"{service.api}/evaluations/{result['evaluation_id']}/report.html"
    asked = requests.get(address, headers={"Accept": "text/html"})
    assert asked.headers["WWW-Authenticate"].startswith("Basic")
    page = requests.get(address, auth=("", TOKEN))
    assert page.headers["Content-Type"].startswith("text/html")
    assert "<script" not in page.text and "&lt;script&gt;人" in page.text
    assert re.search(r'<img alt="[^"]*impact ratio', page.text, re.IGNORECASE)
    links = set(re.findall(r'<a href="([^"#]+)', page.text))
    assert {"incident.json", "model_card.md"} <= links
    assert {link for link in links if not requests.get(urljoin(address, link), auth=("", TOKEN)).ok} == set()


def test_a_critical_ratio_reaches_the_webhook(service, data):
    service.webhook.statuses = [500]
    result = service.evaluate((data / "unfair.csv").as_uri()).json()
    posts = service.webhook.posts
    [body] = eventually(
        lambda: [b for status, key, b in posts if (status, key) == (200, result["evaluation_id"])]
    )
    assert [(row["group"], row["ratio"]) for row in body["ratios"]] == [("female", 0.5)]
    assert SECRET not in service.process.log.read_text()


def test_fifty_at_once_get_their_own_answer_or_a_clean_refusal(service, data):
    for number in range(50):
        selecting(100 + 2 * number, men=200).to_csv(data / f"{number}.csv", index=False)
    with ThreadPoolExecutor(50) as pool:
        answers = list(pool.map(lambda n: service.evaluate((data / f"{n}.csv").as_uri(), "many"), range(50)))
    done = {number: one.json() for number, one in enumerate(answers) if one.status_code == 200}
    assert len(done) >= 8
    assert {n: women(one)["dir"] for n, one in done.items()} == {n: (100 + 2 * n) / 200 for n in done}
    for refusal in (one for one in answers if one.status_code != 200):
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "5")
        assert "queue" in refusal.json()["detail"]
    listed = [one["evaluation_id"] for one in service.listed(model_id="many")]
    assert sorted(listed) == sorted(one["evaluation_id"] for one in done.values())


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Bearer wrong", f"Bearer {TOKEN}x", TOKEN, "Bearer é", "Basic é"]
)
def test_every_route_needs_the_token(service, header):
    routes = [("POST", "evaluate"), *(("GET", f"evaluations{rest}") for rest in ("", "/1", "/1/report.html"))]
    assert {service.call(*route, headers={"Authorization": header}).status_code for route in routes} == {401}


def test_the_token_counts_only_as_a_header_and_is_never_logged(service, data):
    body = request_for((data / "fair.csv").as_uri())
    assert service.call("POST", "evaluate", json=body, headers={}, auth=("", TOKEN)).status_code == 401
    assert service.call("GET", f"evaluations?token={TOKEN}", headers={}).status_code == 401
    assert requests.get(f"{service.root}/health").json() == {"status": "ok"}
    assert service.root.startswith("http://127.0.0.1:")
    assert TOKEN not in service.process.log.read_text()


@pytest.mark.parametrize(
    ("name", "keys", "status", "words"),
    [
        ("../private.csv", {}, 403, "--allow"),
        ("absent.csv", {}, 422, "no file or folder"),
        ("fair.csv", {"protected_features": ["gendre"]}, 422, "^protected_features: fair.csv.*'gender'"),
        ("fair.csv", {"prediction_column": "gender"}, 422, "^prediction_column: .*decision_positive"),
        ("fair.csv", {"intersectional": "perhaps"}, 422, "'intersectional'"),
    ],
)
def test_bad_input_is_explained_and_leaves_no_folder(service, data, name, keys, status, words):
    answer = service.evaluate(f"{data.as_uri()}/{name}", "refused", **keys)
    assert answer.status_code == status
    assert re.search(words, answer.json()["detail"])
    assert not list(service.outputs.glob("*refused*"))


@pytest.mark.parametrize(
    ("body", "status"),
    [
        *(
            (text, 400)
            for text in (b"", b"{", b"[]", b"\xff", b'{"a": 1, "a": 2}', b'{"model_id": "\\ud800"}')
        ),
        pytest.param(b"[" * 100_000, 400, id="nested"),
        pytest.param(b" " * 300_000, 413, id="large"),
        pytest.param(iter([b" " * 100_000] * 3), 413, id="chunked"),
    ],
)
def test_a_bad_body_gets_one_message(service, body, status):
    answer = service.call("POST", "evaluate", data=body)
    assert answer.status_code == status
    assert answer.json()["detail"].startswith("The body")


def test_only_a_finished_evaluation_and_its_own_files_are_served(service, data):
    name = service.evaluate((data / "fair.csv").as_uri(), "cut").json()["evaluation_id"]
    (service.outputs / "note.txt").write_text("private")
    for path in ("latest", "1", "%2e%2e/runs/note.txt", f"{name}/..%2fnote.txt", "1" * 300):
        assert service.call("GET", f"evaluations/{path}").status_code == 404
    assert service.call("GET", "evaluations?limit=0").json()["detail"].startswith("limit:")

    manifest = service.outputs / name / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"status": "finished"', '"status": "running"'))
    assert service.listed(model_id="cut") == []
    assert service.call("GET", f"evaluations/{name}").status_code == 404


@pytest.mark.parametrize("adverse", [None, False, True])
def test_nobody_is_named_as_harmed_unless_the_direction_is_stated(service, data, adverse):
    """10% of women and 60% of men are flagged."""
    selecting(20, men=120).to_csv(data / "flags.csv", index=False)
    result = service.evaluate((data / "flags.csv").as_uri(), adverse=adverse).json()
    incident = service.call("GET", f"evaluations/{result['evaluation_id']}/incident.json").json()
    assert (result["overall_pass"], result["verdict"]) == (False, "do_not_deploy")
    assert f"a {'negative' if adverse else 'positive'} value of “prediction”" in result["favourable"]
    assert incident["favourable"] == result["favourable"] == service.listed()[0]["favourable"]
    harmed = {None: None, False: "female", True: "male"}[adverse]
    assert {
        row["harmed"]
        for row in (*result["breaches"], *incident["ratios"])
        if row.get("measure", "dir") == "dir"
    } == {harmed}
    findings = service.call("GET", f"evaluations/{result['evaluation_id']}/findings.json").text
    prose = json.dumps(
        [result["summary"], result["reason"], incident["text"], incident["findings"], findings]
    )
    assert ("male" in prose) == result["direction_stated"] == (adverse is not None)


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("words.csv", "gender,prediction\nf,ann@example.org\nm,o'neil@example.org\n", {}),
        ("scores.csv", "gender,prediction\nf,ann@example.org\nm,0.5\n", {"threshold": 0.5}),
        ("counts.csv", "gender,prediction,n\nf,1,ann@example.org\nm,0,5\n", {"count": "n"}),
        ("bands.csv", "gender,prediction\nann@example.org,1\n5,0\n", {"bands": {"gender": [3]}}),
        ("headless.csv", "f,ann@example.org\nm,bo@example.org\n", {}),
        ("ragged.csv", "gender,prediction\nf,1\nm,0,ann@example.org\nf,0\n", {}),
        ("broken.jsonl", '{"gender": "f", "prediction": 1}\n{"gender": ann@example.org}\n', {}),
    ],
)
def test_a_refusal_quotes_no_cell(service, data, name, content, keys):
    (data / name).write_text(content)
    answer = service.evaluate((data / name).as_uri(), label_column=None, **keys)
    assert answer.status_code == 422
    assert "example.org" not in answer.text
