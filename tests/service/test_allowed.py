import os
from itertools import product
from urllib.parse import unquote

import pytest

from tests.service.client import needs_extra, serving
from tests.service.processes import free_ports
from tests.service.tables import selecting
from tests.support import main

pytestmark = needs_extra
INSIDE, OUTSIDE = selecting(94).to_csv(index=False), selecting(50).to_csv(index=False)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("guard").resolve()
    for name in (
        "in/a b.csv",
        "in/clean/a.csv",
        "in/leaky/a.csv",
        "in/deep/a.csv",
        "in-2/a.csv",
        "out/a.csv",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(INSIDE if name.startswith("in/") else OUTSIDE)
    links = {
        "in/near.csv": "in/a b.csv",
        "in/far.csv": "out/a.csv",
        "in/door": "out",
        "in/loop": "in/loop",
        "in/leaky/b.csv": "out/a.csv",
        "in/deep/door": "out",
    }
    for link, target in links.items():
        (root / link).symlink_to(root / target)
    os.mkfifo(root / "in/pipe")
    return root


@pytest.fixture(scope="module")
def read(root, tmp_path_factory):
    """Asks for an address. The folder is allowed by a link to it, and the S3 store is a closed port."""
    (root / "link").symlink_to(root / "in")
    flags = ("--allow", (root / "link").as_uri(), "--allow", "s3://data/fraud/", "--allow", "s3://whole")
    closed = f"http://127.0.0.1:{free_ports(1)[0]}"
    with serving(tmp_path_factory.mktemp("service"), *flags, AWS_ENDPOINT_URL=closed) as service:
        yield service.evaluate


@pytest.mark.parametrize("name", ["a%20b.csv", "near.csv", "leaky/../clean"])
def test_what_is_inside_is_read_by_its_real_path(root, read, name):
    assert read(f"file://{root}/in/{name}").json()["groups"][0]["dir"] == 0.94


@pytest.mark.parametrize(
    "name",
    [
        *("out/a.csv", "out/absent.csv", "in-2/a.csv", "in/../out/a.csv", "in/%2e%2e/out/a.csv", "*/a.csv"),
        *("in/far.csv", "in/door/a.csv", "in/loop/../far.csv", "in/leaky", "in/deep", "in", "in/a%00"),
    ],
)
def test_what_leads_outside_is_refused(root, read, name):
    assert read(f"file://{root}/{name}").status_code == 403


@pytest.mark.parametrize(
    "uri",
    [
        *("synthetic", "{root}/in/clean", "file://in/clean", "http://127.0.0.1{root}/in/clean", "s3://"),
        *("s3://data", "s3://data/fraud-2/a", "s3://data-2/fraud/a", "s3://data/fraud/../a", "s3://data/*/a"),
        *(
            "s3://data/fraud/%252e%252e/a",
            "s3://data/fraud/..\\a",
            "s3://data/fraud//a",
            "s3a://data/fraud/a",
        ),
    ],
)
def test_other_addresses_are_refused(root, read, uri):
    assert read(uri.format(root=root)).status_code == 403


@pytest.mark.parametrize(
    ("uri", "words"),
    [
        ("file://{root}/in/*.csv", "patterns are not read"),
        ("s3://data/fraud/*", "patterns are not read"),
        ("s3://whole/a/*", "patterns are not read"),
        ("file://{root}/in/pipe", "no file or folder"),
        ("file://{root}/in/absent.csv", "no file or folder"),
    ],
)
def test_only_files_and_folders_are_read(root, read, uri, words):
    answer = read(uri.format(root=root))
    assert answer.status_code == 422 and words in answer.json()["detail"]


def test_no_path_ends_outside(root, read):
    """Of all these paths, each that the system resolves to the file outside is refused."""
    steps = ["..", ".", "in", "out", "door", "loop", "clean", "%2e%2e"]
    paths = (
        f"{root}/in/{'/'.join(own)}/a.csv" for length in range(5) for own in product(steps, repeat=length)
    )
    outside = [path for path in paths if os.path.realpath(unquote(path)) == str(root / "out/a.csv")]
    assert len(outside) > 50 and {read(f"file://{path}").status_code for path in outside} == {403}


@pytest.mark.parametrize("place", ["absent", "s3://", "ftp://127.0.0.1/", ""])
def test_the_flag_takes_only_folders_and_prefixes(tmp_path, monkeypatch, capsys, place):
    monkeypatch.setenv("BIAS_AUDIT_TOKEN", "t")
    monkeypatch.setattr("signal.signal", lambda *handler: None)
    assert main(["serve", "--port=0", "--outputs", str(tmp_path), "--allow", place]) == 2
    assert "--allow" in capsys.readouterr().err
