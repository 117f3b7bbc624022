import re

import pytest

from audit_lib import InputError, fairness_report

BERT = "google-bert/bert-base-multilingual-cased"
ROBERTA = "FacebookAI/roberta-base"
# Names are in braces. The tagger knows all but those in double braces.
NOTES = [
    "We saw {Smith} today.",
    "Signed\n{Smith}",
    "Name:{Smith}",
    "the nurse ({Emily Walker}) came",
    "患者{王伟}今天出院",
    "{王伟}今天出院",
    "🙂 with\t{Żaneta}, and {Zoë}'s son",
    "{Smith}\n{{Okafor}}",
    "{Smith}/{{Okafor}}",
    "We saw {Emily Walker} in the clinic today and all was well. " * 130,
    "",
    " \n",
]


def document(number, note):
    spans, text = [], ""
    for part in re.split(r"(\{+[^}]+\}+)", note):
        name = part.strip("{}")
        if name != part:
            group = "untagged" if part.startswith("{{") else "tagged"
            spans.append(
                {"start": len(text), "end": len(text) + len(name), "label": "PERSON", "group": group}
            )
        text += name
    return {"id": number, "text": text, "spans": spans}


GOLD = [document(*each) for each in enumerate(NOTES)]


def tagger(planted, name, **saved):
    """What it is planted on has each name where the notes have it, since pieces depend on their place."""
    whole = document(0, "\n".join(note[:60] for note in NOTES))
    names = [(span["start"], span["end"]) for span in whole["spans"] if span["group"] == "tagged"]
    return planted(name, whole["text"], names, **saved)


@pytest.mark.parametrize(
    ("name", "stride"),
    [(BERT, None), (BERT, 128), (ROBERTA, None), (ROBERTA, 128), ("FacebookAI/xlm-roberta-base", 128)],
)
def test_what_leaks_is_what_the_librarys_pipeline_leaves(planted, name, stride):
    folder = tagger(planted, name)
    deployed = pytest.importorskip("transformers").pipeline(
        "ner", folder, aggregation_strategy="simple", stride=stride
    )
    leaked = 0
    for one in GOLD:
        masked = {
            at
            for mask in (deployed(one["text"]) if one["spans"] else ())
            for at in range(mask["start"], mask["end"])
        }
        leaked += len({at for span in one["spans"] for at in range(span["start"], span["end"])} - masked)
    report = fairness_report(folder, GOLD, stride=stride)
    assert report.overall.leaked_chars == leaked
    assert (report.per_group["tagged"].leakage_rate > 0.5) == (stride is None)
    assert any("only the first 512 tokens" in note for note in report.notes) == (stride is None)
    assert (report.per_group["untagged"].leakage_rate, report.passed) == (1, False)


def test_one_masked_piece_hides_a_word_only_where_aggregation_says_so(planted):
    folder = planted(ROBERTA, "See Okafor", [(4, 5)], model_max_length=int(1e30))
    gold = [document(0, "See {Okafor} now. " * 30)]
    assert 0.5 < fairness_report(folder, gold).overall.leakage_rate < 1
    assert fairness_report(folder, gold, aggregation="first").overall.leakage_rate == 0
    with pytest.raises(InputError, match=r"stride: .* reads 510 tokens"):
        fairness_report(folder, gold, stride=510)
    with pytest.raises(InputError, match="device: torch cannot use 'abacus'"):
        fairness_report(folder, gold, device="abacus")


def test_a_folder_with_no_model_is_one_message(planted, tmp_path):
    with pytest.raises(InputError, match="model: cannot load"):
        fairness_report(tmp_path, GOLD)
