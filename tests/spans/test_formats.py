import json
import re
from xml.sax.saxutils import quoteattr

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from audit_lib import InputError, fairness_report
from tests.support import golden_documents, main

NAMES = ["O", "B-PERSON", "I-PERSON"]


def tokenised(number, document):
    """A golden note with spaces between its tokens, which every format can hold."""
    tokens, tags, spans, at = ["🙂", "#"], ["O", "O"], [], 4
    for word in re.finditer(r"\w+|\S", document["text"]):
        own = [span for span in document["gold_spans"] if span["start"] <= word.start() < span["end"]]
        tokens.append(word[0])
        tags.append("O" if not own else NAMES[1 + (own[0]["start"] < word.start())])
        if own:
            spans.append((at if tags[-1] == NAMES[1] else spans.pop()[0], at + len(word[0]), "PERSON"))
        at += len(word[0]) + 1
    group = document["gold_spans"][0]["metadata"]["group"]
    return {"id": str(number), "text": " ".join(tokens), "group": group, "spans": spans}, tokens, tags


NOTES = [tokenised(*each) for each in enumerate(golden_documents()[::15])]
GOLD = [note for note, _, _ in NOTES]


def quoted(note):
    return [(start, end, label, note["text"][start:end]) for start, end, label in note["spans"]]


def lines(records):
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records)


def conll(row, head="", between="\n\n"):
    return between.join(
        head.format(**note) + "\n".join(map(row.format, range(1, 999), *pair)) for note, *pair in NOTES
    )


def label_studio(note):
    regions = [
        {"type": "labels", "value": {"start": start, "end": end, "text": text, "labels": [label]}}
        for start, end, label, text in quoted(note)
    ]
    choice = {"type": "choices", "from_name": "Group", "value": {"choices": [note["group"]]}}
    annotations = [{"result": [], "was_cancelled": True}, {"result": [*regions, choice]}]
    return {"id": int(note["id"]), "data": {"note": note["text"]}, "annotations": annotations}


def brat(note):
    marks = "".join(
        f"T{n}\t{label} {start} {end}\t{text}\nA{n}\tgroup T{n} {note['group']}\n"
        f"#{n}\tAnnotatorNotes T{n}\tok\n"
        for n, (start, end, label, text) in enumerate(quoted(note))
    )
    return {f"{note['id']}.txt": note["text"], f"{note['id']}.ann": marks}


def i2b2(note):
    tags = "".join(
        f'<NAME start="{a}" end="{b}" text={quoteattr(text)} TYPE="{label}"/>'
        for a, b, label, text in quoted(note)
    )
    return f"<deIdi2b2>\n<TEXT><![CDATA[{note['text']}]]></TEXT><TAGS>{tags}</TAGS></deIdi2b2>"


def inline(note):
    text = note["text"].replace("&", "+").replace("<", "(")
    for start, end, label in reversed(note["spans"]):
        text = f'{text[:start]}<PHI TYPE="{label}">{text[start:end]}</PHI>{text[end:]}'
    return f'<RECORD ID="{note["id"]}"><TEXT>{text}</TEXT></RECORD>'


def objects(note, start="start", end="end"):
    return [{start: a, end: b, "label": label} for a, b, label in note["spans"]]


# Each format's content, and whether it holds the groups.
FORMATS = {
    "bio": (conll("{1} {2}"), False),
    "conll 2003": (conll("{1} NN I-NP {2}", "-DOCSTART- -X- -X- O\n\n").replace("\n", "\r\n"), False),
    "numbered": (conll("{0}\t{1}\t{2}\t-", "# sent_id = {id}\n# group = {group}\n"), True),
    "hugging face": (lines({"tokens": tokens, "ner_tags": tags} for _, tokens, tags in NOTES), False),
    "doccano": (
        lines({**note, "label": note["spans"]} | {"spans": 0} for note in GOLD).replace('"spans": 0, ', ""),
        True,
    ),
    "doccano relations": (
        lines(
            {"id": n["id"], "text": n["text"], "entities": objects(n, "start_offset", "end_offset")}
            for n in GOLD
        ),
        False,
    ),
    "label studio": (json.dumps(list(map(label_studio, GOLD))), True),
    "spacy doc": (
        lines({"text": n["text"], "ents": objects(n), "spans": {}, "tokens": []} for n in GOLD),
        False,
    ),
    "spacy pairs": (json.dumps([[n["text"], {"entities": n["spans"]}] for n in GOLD]), False),
    "spacy pair lines": (lines([n["text"], {"entities": n["spans"]}] for n in GOLD), False),
    "brat": ({name: text for note in GOLD for name, text in brat(note).items()}, True),
    "i2b2": ({f"{note['id']}.xml": i2b2(note) for note in GOLD}, False),
    "i2b2 2006": (f"<ROOT>{''.join(map(inline, GOLD))}</ROOT>", False),
}


@pytest.fixture
def save(tmp_path):
    def saved(content, name="gold"):
        if isinstance(content, dict):
            (tmp_path / name).mkdir()
            for file, text in content.items():
                saved(text, f"{name}/{file}")
        else:
            (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return saved


@pytest.fixture
def table(save):
    return save("Note;Group\n" + "".join(f"{n['id']};{n['group']}\n" for n in GOLD[::-1]), "groups.csv")


@pytest.fixture(scope="module")
def expected():
    report = fairness_report("example", GOLD, match_labels=True)
    assert len(report.per_group) == 6 and report.leakage_disparity
    return report.rates


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_rates_of_json_lines(save, table, expected, name):
    content, has_groups = FORMATS[name]
    joined = {} if has_groups else {"data": table, "id": "note"}
    assert_frame_equal(fairness_report("example", save(content), match_labels=True, **joined).rates, expected)


@pytest.mark.parametrize("name", ["bio", "brat", "spacy doc"])
def test_masks_come_in_the_same_formats_if_their_text_is_the_gold_text(save, name):
    masks = save(FORMATS[name][0])
    assert fairness_report(masks, GOLD, match="exact").overall.recall == 1
    with pytest.raises(InputError, match="other text than in the suite"):
        fairness_report(masks, [note | {"text": note["text"].swapcase()} for note in GOLD])


def test_numbered_tags_take_their_names_from_parquet_or_a_key(save, table, expected, tmp_path):
    rows = [{"tokens": tokens, "ner_tags": list(map(NAMES.index, tags))} for _, tokens, tags in NOTES]
    features = json.dumps({"info": {"features": {"ner_tags": {"feature": {"names": NAMES}}}}})
    pq.write_table(pa.Table.from_pylist(rows, metadata={"huggingface": features}), tmp_path / "rows.parquet")
    for gold, keys in ((tmp_path / "rows.parquet", {}), (rows, {"tag_names": NAMES})):
        report = fairness_report("example", gold, match_labels=True, data=table, id="note", **keys)
        assert_frame_equal(report.rates, expected)


def test_a_split_span_leaves_out_what_lies_between_and_line_endings_count(save):
    files = {"n.txt": "Hi\r\nAnn and Bo Lee", "n.ann": "T1\tPER 4 7;15 18\tAnn Lee\r\nA1\tgroup T1 f\r\n"}
    files |= {"empty.txt": "Nobody.", "empty.ann": "", "annotation.conf": "[entities]"}
    result = fairness_report({"n": [(4, 7)], "empty": []}, save(files)).per_group["f"]
    assert (result.leaked_chars, result.total_chars) == (3, 6)


def test_a_sentences_end_closes_a_span(save):
    gold = save("-DOCSTART- O\n\n[ O\nAnn I-PER\n\nBo I-PER\nLee I-PER\n")
    assert fairness_report({0: [(2, 5), (6, 12)]}, gold, match="exact").overall.detected_spans == 2


@given(
    st.lists(st.tuples(st.sampled_from("OPQ"), st.integers(1, 3))), st.sampled_from(["BIIB", "BIES", "BILU"])
)
def test_tags_give_back_the_spans_that_they_were_made_from(runs, scheme):
    tags, spans = [], []
    for kind, size in runs:
        if kind != "O":
            spans.append([2 * len(tags), 2 * (len(tags) + size) - 1, kind])
        places = scheme[3] if size == 1 else scheme[0] + scheme[1] * (size - 2) + scheme[2]
        tags += ["O" if kind == "O" else f"{place}-{kind}" for place in places]
    missed = fairness_report(lambda text: [], [{"tokens": ["x"] * len(tags), "ner_tags": tags}]).leaks
    assert missed[["start", "end", "label"]].to_numpy().tolist() == spans


TASK = {"data": {"text": "Zebulonq"}}
REGION = {"value": {"start": 0, "end": 8, "labels": ["P"]}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Saw O\nZebulonq\nnow O\n", "line 2 has 1 columns"),
        ("Saw O O\nZebulonq B-PER B-PER\n", "two columns"),
        ("Saw O O\nZebulonq B-PER O\n", "two columns"),
        ("PAR1\0Zebulonq", "not a whole Parquet"),
        (json.dumps([TASK | {"annotations": [7]}]), "Export it again"),
        ("We saw Zebulonq today.\n", "not JSON, XML or CoNLL"),
        ('{"tokens": ["Zebulonq"], "ner_tags": [1]}', "tag_names"),
        ('{"tokens": ["Zebulonq"], "ner_tags": []}', "1 tokens and 0 tags"),
        ("<?xml version='1.0'?>\n<a><TEXT>Zebulonq</a>", "line 2 is not valid XML"),
        ({"n.ann": "T1\tPER 0 8\tZebulonq"}, r"Cannot read .*n\.txt"),
        ({"n.ann": "T1 PER 0 8 Zebulonq", "n.txt": "Zebulonq"}, "line 1 is not brat's"),
        ({"n.ann": "T1\tPER 3 11\tZebulonq", "n.txt": "🙂 Zebulonq ."}, "UTF-16"),
        ({"n.txt": "Zebulonq"}, "holds no brat"),
        (json.dumps([TASK | {"annotations": []}]), "no annotation"),
        (json.dumps([TASK | {"annotations": [{"result": []}, {"result": [REGION]}]}]), "that differ"),
    ],
)
def test_a_bad_file_is_one_message_that_quotes_no_identifier(save, content, message):
    with pytest.raises(InputError, match=message) as caught:
        fairness_report("example", save(content))
    assert "Zebulonq" not in str(caught.value)


def test_label_studios_annotations_are_never_taken_for_the_masks(save):
    task = TASK | {"id": 1, "annotations": [{"result": [REGION]}]}
    path = save(json.dumps([task | {"predictions": [{"result": []}]}]))
    assert fairness_report(path, path).overall.leakage_rate == 1
    with pytest.raises(InputError, match="no predictions"):
        fairness_report([task], path)


def test_the_join_says_what_it_could_not_match(save, capsys):
    words = ["spans", str(save(FORMATS["bio"][0])), "--model", "example", "--data"]
    assert main([*words, str(save("id,group\n0.txt,a\n1,b\n1,b\n", "some.csv"))]) == 0
    assert "no groups, for 22 documents" in capsys.readouterr().out
    for rows, message in (("x,a\n", "no id in"), ("1,a\n1,b\n", "different rows for '1'")):
        assert main([*words, str(save(f"id,group\n{rows}", f"bad{len(rows)}.csv"))]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("lead", "shift", "cause"),
    [
        ("😀😀 ", 2, "UTF-16"),
        ("Żółć ", 4, "bytes"),
        ("a\r\nb\r\n", -2, "line endings"),
        ("\ufeffA ", -1, "byte-order"),
    ],
)
def test_offsets_in_other_units_are_refused_with_no_exact_quotation(lead, shift, cause):
    text, at = f"{lead}Zebulon came today.", len(lead)
    right, wrong = ({"start": start, "end": start + 7} for start in (at, at + shift))
    gold, shifted = ([{"id": own, "text": text, "spans": [one]} for own in "ab"] for one in (right, wrong))
    for masks, suite in (
        (lambda _: [wrong], gold),
        (lambda _: [right], shifted),
        (lambda _: [wrong | {"word": "zebulon"}], gold[:1]),
    ):
        with pytest.raises(InputError, match=cause) as refusal:
            fairness_report(masks, suite)
        assert "ebulon" not in str(refusal.value)
    cut_short = {"start": at + 2, "end": at + 7, "word": "##bulon"}
    assert fairness_report(lambda _: [cut_short], gold).overall.leaked_chars == 4


def test_gold_in_spacys_span_groups_counts_beside_its_entities():
    ann, bo = {"start": 0, "end": 3, "label": "P"}, {"start": 8, "end": 10, "label": "P"}
    gold = [{"text": "Ann and Bo", "ents": [ann], "spans": {"sc": [ann | {"kb_id": ""}, bo]}}]
    overall = fairness_report(gold, gold).overall
    assert (overall.span_count, overall.leaked_chars) == (2, 2)


def test_label_studios_text_may_have_any_name():
    result = [{"value": {"start": 4, "end": 7, "text": "Ann", "labels": ["P"]}}]
    task = {"id": 1, "data": {"group": "f", "note": "Saw Ann."}, "annotations": [{"result": result}]}
    assert fairness_report(lambda _: [], [task]).per_group["f"].leaked_chars == 3


def test_a_brat_text_with_no_annotations_file_is_told(tmp_path):
    for name, content in {"a.txt": "Ann", "a.ann": "T1\tP 0 3\tAnn", "b.txt": "Bo"}.items():
        (tmp_path / name).write_text(content)
    assert "1 text with no `.ann`" in " ".join(fairness_report(lambda _: [], tmp_path).notes)


def notes(text, **groups):
    """`a=(20, 4, 11)` is 20 documents of group `a`, with a span from 4 to 11."""
    spans = [{"start": a, "end": b, "group": name} for name, (n, a, b) in groups.items() for _ in range(n)]
    return [{"text": text, "spans": [span]} for span in spans]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": (2, 4, 10), "b": (2, 4, 10)}, "4 spans end inside a word.*last character itself"),
        ({"a": (50, 4, 11), "b": (6, 4, 10)}, "6 spans end inside a word, first in document '50'"),
        ({"a": (2, 5, 11), "b": (2, 5, 11)}, "start inside a word.*count from 1"),
        ({"a": (2, 5, 12), "b": (2, 5, 12)}, "start inside a word.*count from 1"),
    ],
)
def test_gold_offsets_that_are_off_by_one_are_refused(groups, message):
    with pytest.raises(InputError, match=message):
        fairness_report(lambda _: [(4, 10)], notes("Saw Ann Lee today.", **groups))


def test_a_particle_is_no_sign_of_wrong_offsets_and_a_short_mask_is_a_leak():
    assert fairness_report(lambda _: [(0, 3)], notes("김철수는 퇴원", a=(9, 0, 3), b=(9, 0, 3))).passed
    report = fairness_report(lambda _: [(4, 10)], notes("Saw Ann Lee today.", a=(9, 4, 11)))
    assert report.overall.leaked_chars == 9


ANN, OKAFOR = "Saw O\nAnn B-PER\n", "Okafor B-PER\nleft O\n"


@pytest.mark.parametrize(
    "layout",
    [
        "# group = a\n# newdoc\n{}\n# group = b\n# newdoc\n{}",
        "# newdoc\n# group = a\n{}\n# newdoc\n# group = b\n{}",
        "# group = a\n-DOCSTART- O\n\n{}\n# group = b\n-DOCSTART- O\n\n{}",
        "# group = a\n-DOCSTART- O\n{}# group = b\n-DOCSTART- O\n{}",
        "# newdoc\n# group = a\n{}\n# group = b\n{}",
        "# group = a\n\n{}\n# group = b\n\n{}",
        "# group = a\n{}# group = b\n{}",
        "# group = a\r{}\r\r# group = b\r{}",
        "{}# group = a\n\n{}# group = b\n",
    ],
)
def test_a_conll_comment_describes_its_own_tokens(save, layout):
    report = fairness_report(lambda _: [], save(layout.format(ANN, OKAFOR)))
    assert {name: one.total_chars for name, one in report.per_group.items()} == {"a": 3, "b": 6}


def test_conll_comments_that_follow_their_documents_are_refused(save):
    with pytest.raises(InputError, match="ends with a `# group` comment"):
        fairness_report(lambda _: [], save(f"{ANN}\n# group = a\n\n{OKAFOR}\n# group = b\n"))


def test_a_conll_token_that_looks_like_a_comment(save):
    assert fairness_report(lambda _: [], save("See O\n#no=12 B-ID\n")).overall.total_chars == 6


EDGES = {"start": 4, "end": 7, "text": "Ann"}
IN_HTML = {"start": "/text()[1]", "end": "/text()[1]", "startOffset": 4, "endOffset": 7, "text": "Ann"}
IN_HTML |= {"globalOffsets": {"start": 4, "end": 7}, "hypertextlabels": ["PER"]}


def task(*values, text="Saw Ann."):
    results = [
        {"id": "r", "from_name": "Group" if at else "tag", "value": one} for at, one in enumerate(values)
    ]
    return [{"id": 1, "data": {"text": text, "group": "all"}, "annotations": [{"result": results}]}]


@pytest.mark.parametrize(
    ("gold", "group"),
    [
        (task(EDGES | {"taxonomy": [["Name", "PER"]]}), "all"),
        (task(IN_HTML), "all"),
        (task(EDGES | {"labels": ["PER"]}, EDGES | {"taxonomy": [["Sex", "f"]]}), "f"),
        (task(EDGES | {"labels": ["PER"]}, EDGES | {"text": ["a remark"]}), "all"),
        (task(EDGES | {"labels": ["PER"]}, {"taxonomy": [["f"]]}), "f"),
        (
            [
                {
                    "id": 1,
                    "annotation_id": 1,
                    "text": "Saw Ann.",
                    "ner": [EDGES | {"labels": ["PER"]}],
                    "group": "f",
                }
            ],
            "f",
        ),
    ],
)
def test_label_studios_spans_are_read_whichever_control_made_them(gold, group):
    found = fairness_report(lambda _: [(4, 7, "PER")], gold, match_labels=True).per_group[group]
    assert (found.span_count, found.total_chars, found.recall) == (1, 3, 1)


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        (task(IN_HTML, text="<p>Saw Ann.</p>"), "displayed HTML"),
        (
            task({"start": "0", "end": "1", "startOffset": 4, "endOffset": 2, "paragraphlabels": ["PER"]}),
            "paragraphs",
        ),
        (task({"x": 1, "y": 2, "rectanglelabels": ["PER"]}), "no whole number as its `start`"),
    ],
)
def test_a_span_that_cannot_be_placed_in_the_text_is_refused(gold, message):
    with pytest.raises(InputError, match=message):
        fairness_report(lambda _: [], gold)


def test_an_i2b2_tag_without_offsets_is_refused(save):
    with pytest.raises(InputError, match="no whole number"):
        fairness_report(lambda _: [], save('<a><TEXT>Ann</TEXT><TAGS><NAME spans="0~3"/></TAGS></a>'))
