import gzip
import json
import traceback
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

from audit_lib import InputError, fairness_report
from tests.support import golden_documents

TEXT = "See Zebulonq today."


def note(own="n1", **span):
    return {"id": own, "text": TEXT, "gold_spans": [{"start": 4, "end": 12, "label": "PERSON", **span}]}


def nothing(text):
    return []


@pytest.mark.parametrize(
    ("span", "group"),
    [
        ({"group": "a", "metadata": {"group": "b"}}, "a"),
        ({"group": " ", "metadata": {"group": "b", "demographic_group": "c"}}, "b"),
        ({"metadata": {"surrogate_group": "d", "demographic_group": "c"}}, "c"),
        ({"metadata": {"surrogate_group": "d"}}, "d"),
        ({"group": 0}, "0"),
        ({"group": "NA"}, "NA"),
        ({"metadata": None}, "unspecified"),
    ],
)
def test_the_group_is_the_first_field_that_is_set(span, group):
    assert list(fairness_report(nothing, [note(**span)]).per_group) == [group]


def test_spellings_of_a_group_merge():
    gold = [note("1", group="Female"), note("2", group="Female"), note("3", group="female ")]
    report = fairness_report(nothing, gold)
    assert report.per_group["Female"].span_count == 3
    assert "merged" in report.notes[0]


def test_further_attributes_come_from_the_span_or_the_document():
    gold = [
        note("1", metadata={"site": "north"}) | {"site": "south"},
        note("2") | {"metadata": {"site": "east"}},
    ]
    assert list(fairness_report(nothing, gold, groups="site").per_group) == ["east", "north"]


@pytest.mark.parametrize(
    ("start", "end", "fault"),
    [
        (9, 4, "reversed"),
        (4, 4, "empty"),
        (4, 20, "past the end"),
        (-1, 4, "before"),
        (1.5, 4, "whole"),
        (True, 4, "whole"),
    ],
)
def test_bad_offsets_name_the_document(start, end, fault):
    with pytest.raises(InputError, match=f"'n1'.*{fault}"):
        fairness_report(nothing, [note(start=start, end=end)])
    with pytest.raises(InputError, match=f"'n1'.*{fault}"):
        fairness_report({"n1": [{"start": start, "end": end}]}, [note()])


@pytest.mark.parametrize(
    ("model", "gold", "keywords", "message"),
    [
        ({"n9": []}, [note()], {}, "1 id not in .*'n9'"),
        ([{"id": "n1", "spans": []}] * 2, [note()], {}, "'n1' appears twice"),
        ([{"spans": []}], [note()], {}, "record 1 has no `id`"),
        ([{"id": "n1", "masks": []}], [note()], {}, "'n1' has no `spans`"),
        (nothing, [note(), note()], {}, "'n1' is used twice"),
        (nothing, [note(), note(None)], {}, "record 2 has no `id`"),
        (nothing, [{"id": "n1", "spans": []}], {}, "'n1' has no `text`"),
        (nothing, [{"id": "n1", "text": TEXT, "marks": []}], {}, "'n1' has no `gold_spans`"),
        (nothing, [note(text="Zebulonq t")], {}, "'n1'.*code points"),
        (nothing, [note(group=["a", "b"])], {}, "'n1'.*several values"),
        (nothing, [], {}, "no documents"),
        (nothing, "gold", {}, "no file gold.*'golden'"),
        ("masks.jsonl", [note()], {}, "Cannot read masks.jsonl"),
        (str.upper, [note()], {}, "'n1'.*must be a list"),
        (nothing, [note()], {"groups": "sex"}, "groups: no span or document has 'sex'"),
        (nothing, [note()], {"groups": "text"}, "never shown"),
        (nothing, [note(name="Zebulonq")], {"groups": "name"}, "identifiers themselves"),
        (nothing, [note()], {"cluster": "patient"}, "cluster: no span"),
        (nothing, [note(group="a")], {"reference": {"group": "b"}}, "'b' cannot be the reference"),
        (nothing, [note()], {"match_label": True}, "Did you mean 'match_labels'"),
        (nothing, [note()], {"label_map": {"a": "b"}}, "Set match_labels"),
        (lambda text: {}[text], [note()], {}, "KeyError on document 'n1'"),
    ],
)
def test_bad_input_is_one_message_that_quotes_no_identifier(model, gold, keywords, message):
    with pytest.raises(InputError, match=message) as caught:
        fairness_report(model, gold, **keywords)
    assert "Zebulonq" not in "".join(traceback.format_exception(caught.value))


def test_a_document_with_no_prediction_leaks_and_is_reported():
    report = fairness_report({1: [(4, 12)], "3": None}, [note(own, group="a") for own in ("1", 2, 3)])
    assert report.per_group["a"].leakage_rate == pytest.approx(2 / 3)
    assert report.missing_predictions == ["2", "3"]
    assert report.warnings[0].startswith("2 documents have no prediction")


@pytest.mark.parametrize(
    "model",
    [
        lambda text: [{"start": np.int64(4), "end": 8.0, "entity_group": "PER"}],
        lambda text: (SimpleNamespace(start=at, end=at + 2, entity_type="PERSON") for at in (4, 6)),
        lambda fixture, name, device: (
            [(4, 8, "PERSON")] if (fixture.fixture_id, device) == ("n1", "cpu") else []
        ),
    ],
)
def test_callables_answer_in_the_usual_shapes(model):
    assert fairness_report(model, [note()], match_labels=True).overall.leakage_rate == 0.5


@pytest.mark.parametrize(
    "saved",
    [
        lambda gold: json.dumps(gold, indent=2).encode(),
        lambda gold: json.dumps({"documents": gold}).encode("utf-16"),
        lambda gold: gzip.compress("\r\n\r\n".join(map(json.dumps, gold)).encode("utf-8-sig")),
        lambda gold: "\n".join(json.dumps(one, ensure_ascii=False) for one in gold).encode(),
    ],
)
def test_offsets_are_code_points_in_every_form_of_file(tmp_path, saved):
    span = {"start": 4, "end": 7, "text": "Zoë"}
    (tmp_path / "gold").write_bytes(
        saved([{"id": own, "text": "😀\u2028\r\nZoë", "entities": [span]} for own in "ab"])
    )
    overall = fairness_report(lambda text: [(text.index("Z"), text.index("ë"))], tmp_path / "gold").overall
    assert (overall.leaked_chars, overall.total_chars) == (2, 6)


def test_broken_json_names_its_line(tmp_path):
    (tmp_path / "gold.jsonl").write_text(json.dumps(note()) + '\n{"id": "n2", "text": Zebulonq}\n')
    with pytest.raises(InputError, match="line 2 is not valid JSON") as caught:
        fairness_report(nothing, tmp_path / "gold.jsonl")
    assert "Zebulonq" not in str(caught.value)


def test_presidio_files_give_their_published_counts(shared_data):
    report = fairness_report(
        shared_data / "presidio_synth_predictions.jsonl",
        shared_data / "presidio_synth_dataset_v2.json.gz",
        match="overlap",
    )
    overall = report.overall
    assert (report.documents, overall.span_count, overall.span_count - overall.detected_spans) == (
        1500,
        2863,
        716,
    )
    person = report.rates.set_index(["group", "metric"]).loc["unspecified+PERSON", "recall"]
    assert (person["denominator"], person["denominator"] - person["numerator"]) == (857, 158)
    assert not report.passed


def test_only_the_name_differs_between_golden_groups():
    frames, names = {}, []
    for document in golden_documents():
        text = document["text"]
        for span in reversed(document["gold_spans"]):
            if span["metadata"]["form"] == "full":
                names += text[span["start"] : span["end"]].split()
            text = text[: span["start"]] + span["metadata"]["form"] + text[span["end"] :]
        frames.setdefault(span["metadata"]["group"], []).append(text)
    assert len(frames) == 6
    assert all(texts == frames["English"] for texts in frames.values())
    assert len(set(names)) == len(names) == 720


@pytest.mark.skipif(bool(find_spec("transformers") and find_spec("torch")), reason="the extra is installed")
def test_without_the_extra_the_message_says_how_to_install_it():
    with pytest.raises(InputError, match=r"pip install .*\[transformers\]"):
        fairness_report("dslim/bert-base-NER", "golden")


@pytest.mark.parametrize(
    ("text", "start", "end", "cause"),
    [
        ("🙂 Saw Zebulonq today.", 7, 15, "UTF-16"),
        ("🙂 Saw Zebulonq", 7, 15, "UTF-16"),
        ("Éé saw Zebulonq today.", 9, 17, "bytes"),
        ("Hi\r\n\r\nZebulonq today.", 4, 12, "line endings"),
        ("Saw Zebulonq today.", 4, 11, "last character"),
        ("Saw Zebulonq today.", 5, 13, "from 1"),
        ("Saw Zebulonq today.", 0, 8, "another version"),
    ],
)
def test_a_mask_that_quotes_other_text_is_refused_with_the_likely_cause(text, start, end, cause):
    gold, masks = [{"id": 1, "text": text, "spans": []}], [{"start": start, "end": end, "text": "Zebulonq"}]
    for model in ({1: masks}, lambda _: masks):
        with pytest.raises(InputError, match=cause) as caught:
            fairness_report(model, gold)
        assert "ebulon" not in "".join(traceback.format_exception(caught.value))


def test_a_group_on_the_document_serves_the_spans_that_have_none():
    gold = [
        note("1") | {"group": "m"},
        note("2") | {"metadata": {"group": "f"}},
        note("3", group="x") | {"group": "m"},
    ]
    assert {group: one.span_count for group, one in fairness_report(nothing, gold).per_group.items()} == {
        "f": 1,
        "m": 1,
        "x": 1,
    }


def test_a_runner_gets_the_models_name_and_the_language_and_never_the_gold_spans():
    def runner(fixture, name, device="cpu"):
        assert (name, fixture.language, fixture.metadata) == ("org/model", "fr", {"Site": 1})
        return getattr(fixture, "gold_spans", [(4, 8)])

    report = fairness_report("org/model", [note() | {"lang": "fr", "metadata": {"Site": 1}}], runner=runner)
    assert (report.model_name, report.fixture_count, report["overall"]["covered_chars"]) == (
        "org/model",
        1,
        4,
    )
