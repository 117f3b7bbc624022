import hashlib
import json

import pandas as pd
import pytest
from pyarrow import fs

from audit_lib import InputError, check
from audit_lib import workbook as wb


@pytest.mark.parametrize("name", ["a[1].csv", "*.csv", "a?.csv", 'it\'s "x".csv', "a\\[1].csv", "p=9/a.csv"])
def test_an_odd_name_is_that_file(opened, write, name):
    write("g,p\nother,0\n", "a1.csv")
    assert opened(write("g,p\nmine,1\n", name)).columns == {"g": ["mine"], "p": ["1"]}


def test_a_file_uri(opened, write):
    path = write("g,p\na,1\n", "my data #1.csv")
    assert opened(path.as_uri()).columns == {"g": ["a"], "p": ["1"]}


def test_a_glob_matches_columns_by_name(opened, write, tmp_path):
    write("P;G\n0;b\n", "2.csv"), write("g,p\na,1\n", "1.csv"), write("", "3.csv")
    data = opened(f"{tmp_path}/*.csv")
    assert data.columns == {"g": ["a", "b"], "p": ["1", "0"]}


def test_a_file_that_lacks_a_named_column(opened, write, tmp_path):
    write("g,p\na,1\n", "1.csv"), write("h,p\nb,1\n", "2.csv")
    with pytest.raises(InputError, match=r"2\.csv lacks the column 'g'"):
        opened(tmp_path, groups="g", decision="p")


def test_a_partitioned_folder(opened, write, tmp_path):
    frame = pd.DataFrame({"g": ["01", "a b/c", None], "p": [1, 2, 3]})
    frame.to_parquet(tmp_path / "table [1]", partition_cols=["g"])
    write("", "table [1]/_SUCCESS"), write("About this", "table [1]/README.md")
    data = opened(tmp_path / "table [1]")
    assert dict(zip(data.number("p"), data.text("g"), strict=True)) == {1: "01", 2: "a b/c", 3: None}


def test_parquet_files_that_lack_a_column_give_a_warning(opened, tmp_path):
    pd.DataFrame({"g": ["a"], "p": [1]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"p": [0.5]}).to_parquet(tmp_path / "2.parquet")
    data = opened(tmp_path)
    assert data.columns == {"g": ["a", None], "p": ["1", "0.5"]}
    assert "'g' is absent from 1 file" in data.warnings


@pytest.mark.parametrize("log", ["metadata/00001-a.metadata.json", "_delta_log/0.json"])
@pytest.mark.parametrize("source", ["table", "table/data", "table/**/*.csv", ".", "link"])
def test_a_versioned_table_is_refused_however_it_is_named(opened, write, tmp_path, log, source):
    write("{}", f"table/{log}"), write("g,p\na,1\n", "table/data/0.csv")
    (tmp_path / "link").symlink_to(tmp_path / "table/data")
    with pytest.raises(InputError, match="deleted rows"):
        opened(tmp_path / source)


def test_a_file_that_grows_between_its_hash_and_a_scan_stops_the_audit(opened, write):
    data = opened(path := write("g,p\na,1\n"))
    with path.open("a") as file:
        file.write("b,0\n")
    with pytest.raises(InputError, match=r"data\.csv changed while"):
        wb.to_frame(data.run, data.rows)


def test_partitioned_text_files(opened, write, tmp_path):
    write("p\n1\n", "g=01/part.csv"), write("p\n0\n", "g=NA/part.csv")
    assert opened(tmp_path).columns == {"p": ["1", "0"], "g": ["01", "NA"]}


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("{}/dta.csv", "Did you mean 'data.csv'"),
        ("{}/*.tsv", "No file matches"),
        ("{}/mixed", "several kinds"),
        ("{}/delta", "versioned table"),
        ("gopher://localhost/a.csv", "Cannot read gopher://"),
    ],
)
def test_sources_that_cannot_be_read(opened, write, tmp_path, source, said):
    (
        write("g\na\n"),
        write("g", "mixed/a.csv"),
        write("{}", "mixed/a.jsonl"),
        write("{}", "delta/_delta_log/0.json"),
    )
    with pytest.raises(InputError, match=said):
        opened(source.format(tmp_path))


def fingerprint(data):
    return json.loads((data.run.folder / "metrics/provenance.json").read_text())["data_sha256"]


def test_one_files_fingerprint_is_its_sha256(opened, write):
    # The digest of "abc" in FIPS 180-2.
    expected = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert fingerprint(opened(write("abc"))) == expected


def test_a_folders_fingerprint_follows_names_and_content_but_not_place(opened, write, tmp_path):
    for folder in ("one", "two"):
        write("g\na\n", f"{folder}/a.csv"), write("g\nb\n", f"{folder}/b.csv")
    a, b = (hashlib.sha256(content).hexdigest() for content in (b"g\na\n", b"g\nb\n"))
    lines = f"{a}  a.csv\n{b}  b.csv\n"
    prints = {fingerprint(opened(tmp_path / folder)) for folder in ("one", "two")}
    assert prints == {hashlib.sha256(lines.encode()).hexdigest()}


@pytest.fixture
def store(tmp_path, monkeypatch):
    """`s3://bucket/` is the folder `bucket` of the test's own."""
    folder = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setattr(fs, "S3FileSystem", lambda **options: folder)


@pytest.mark.parametrize(
    ("key", "found"), [("t/a.csv", "a"), ("t/", "ab"), ("t/*.csv", "a"), ("t/**/b.*", "b"), ("t/*", "ab")]
)
def test_objects_prefixes_and_patterns_in_a_store(store, write, key, found):
    (
        write("g,p\na,1\n", "bucket/t/a.csv"),
        write("g,p\nb,1\n", "bucket/t/x/b.csv"),
        write("", "bucket/t/_SUCCESS"),
    )
    assert people(f"s3://bucket/{key}") == dict.fromkeys(found, 1)


@pytest.mark.parametrize("key", ["t/b.csv", "t/*.tsv", "u/*.csv"])
def test_an_address_with_no_objects_is_named(store, write, key):
    write("g,p\na,1\n", "bucket/t/a.csv")
    with pytest.raises(InputError, match="nothing at s3://bucket/"):
        people(f"s3://bucket/{key}")


@pytest.mark.parametrize("log", ["metadata/00001-a.metadata.json", "_delta_log/0.json", ".hoodie/1.commit"])
@pytest.mark.parametrize("key", ["t", "t/data/", "t/data/year=1", "t/data/*/*.csv"])
def test_a_versioned_table_in_a_store_is_refused_however_it_is_named(store, write, log, key):
    write("g,p\na,1\n", "bucket/t/data/year=1/0.csv"), write("{}", "bucket/metadata/notes.json")
    assert people(f"s3://bucket/{key}") == {"a": 1}
    write("{}", f"bucket/t/{log}")
    with pytest.raises(InputError, match="deleted rows"):
        people(f"s3://bucket/{key}")


def people(source, **keys):
    confusion = check(source, **{"groups": "g", "decision": "p"} | keys).confusion
    return dict(zip(confusion["group"], confusion["people"], strict=True))


@pytest.mark.parametrize("save", ["to_parquet", "to_csv"])
@pytest.mark.parametrize("source", ["g=hq/export", "g=hq/export/*/*", "."])
def test_a_folders_name_never_replaces_a_column(tmp_path, save, source):
    for year, groups in ((2024, "aab"), (2025, "bb")):
        (folder := tmp_path / f"g=hq/export/year={year}").mkdir(parents=True)
        getattr(pd.DataFrame({"g": list(groups), "p": 1}), save)(folder / f"0.{save[3:]}", index=False)
    assert people(tmp_path / source) == {"a": 2, "b": 3}
    assert people(tmp_path / source, groups="year") == {"2024": 3, "2025": 2}


def test_a_folder_above_the_one_named_is_no_column(tmp_path):
    pd.DataFrame({"g": ["a", "b"], "p": 1}).to_parquet(tmp_path / "site=hq", partition_cols=["g"])
    with pytest.raises(InputError, match="no column 'site'"):
        people(tmp_path / "site=hq", groups="site")


@pytest.fixture
def overwritten(write, tmp_path):
    """Job 2 replaced job 1, job 3 appended, and job 4 never finished."""
    parts = {job: f"part-00000-tid-{job}-ab12-1-c000.csv" for job in (1, 2, 3, 4)}
    for job, part in parts.items():
        write(f"g,p\njob {job},1\n", f"bucket/t/{part}"), write("", f"bucket/t/_started_{job}")
    for job, removed in ((1, []), (2, [parts[1]]), (3, [])):
        write(json.dumps({"added": [parts[job]], "removed": removed}), f"bucket/t/_committed_{job}")
    return tmp_path / "bucket/t"


@pytest.mark.parametrize("pattern", ["", "*.csv", "*"])
def test_only_the_committed_parts_of_a_databricks_folder_are_read(overwritten, store, pattern):
    for source in (overwritten / pattern, f"s3://bucket/t/{pattern}"):
        audit = check(source, groups="g", decision="p")
        assert list(audit.confusion["group"]) == ["job 2", "job 3"]
        assert "tid-1-" in audit.notes[0] and "tid-4-" in audit.notes[0]


def test_a_commit_that_cannot_be_read_stops_the_audit(overwritten):
    (overwritten / "_committed_2").write_text("")
    with pytest.raises(InputError, match="_committed_2 does not list"):
        people(overwritten)


@pytest.mark.parametrize("pattern", ["", "**/*.csv"])
def test_an_underscore_hides_no_data_in_silence(write, tmp_path, pattern):
    write("g,p\na,1\n", "2024.csv"), write("g,p\nb,1\n", "_2025.csv"), write("", "_SUCCESS")
    write("g,p\nc,1\n", "_temporary/0.csv")
    assert people(tmp_path / pattern) == {"a": 1, "b": 1}
    (note,) = (one for one in check(tmp_path / pattern, groups="g", decision="p").notes if "Left out" in one)
    assert note.endswith(": '_temporary/0.csv'.")
