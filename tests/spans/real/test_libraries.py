import json

import pytest

from audit_lib import InputError, fairness_report
from tests.support import golden_documents, main

GOLD = golden_documents()[::12]


@pytest.fixture(scope="module")
def nlp():
    return pytest.importorskip("en_core_web_sm").load()


def same_rates(one, other):
    return one.per_group == other.per_group and 0 < one.overall.leakage_rate < 1


def test_a_spacy_pipeline_masks_its_entities(nlp, write, capsys):
    docs = [nlp(one["text"]) for one in GOLD]
    saved = {one["id"]: doc.to_json()["ents"] for one, doc in zip(GOLD, docs, strict=True)}
    report = fairness_report(nlp, GOLD)
    assert same_rates(report, fairness_report(saved, GOLD)) and report.model == "en_core_web_sm"
    assert main(["spans", str(write("gold.jsonl", GOLD)), "--model", "spacy:en_core_web_sm", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["overall"] == report["overall"]
    for gold in (docs, [doc.to_json() for doc in docs]):
        assert fairness_report(nlp, gold, match="exact", match_labels=True).overall.recall == 1
    with pytest.raises(InputError, match="spaCy cannot load no_such"):
        fairness_report("spacy:no_such", GOLD)


def test_a_presidio_analyzer_masks_its_results(nlp):
    presidio = pytest.importorskip("presidio_analyzer")
    from presidio_analyzer.nlp_engine import SpacyNlpEngine
    from presidio_analyzer.predefined_recognizers import SpacyRecognizer

    engine = SpacyNlpEngine()
    engine.nlp = {"en": nlp}
    # The other recognizers are left out, because the one for email addresses goes online.
    registry = presidio.RecognizerRegistry([SpacyRecognizer()])
    analyzer = presidio.AnalyzerEngine(registry=registry, nlp_engine=engine)
    saved = {one["id"]: [found.to_dict() for found in analyzer.analyze(one["text"], "en")] for one in GOLD}
    assert same_rates(*(fairness_report(model, GOLD, match_labels=True) for model in (analyzer, saved)))


def test_openmeds_own_runner_and_fixtures_give_its_own_report(planted):
    fairness = pytest.importorskip("openmed.eval.fairness")
    from openmed.eval.harness import BenchmarkFixture, default_model_runner

    text, gold = GOLD[0]["text"], [GOLD[0], GOLD[-1]]
    names = [(span["start"], span["end"]) for span in GOLD[0]["gold_spans"]]
    folder = str(planted("google-bert/bert-base-multilingual-cased", text, names))
    fixtures = [BenchmarkFixture.from_mapping(one) for one in gold]
    theirs = fairness.fairness_report(folder, fixtures, runner=default_model_runner)
    ours = fairness_report(folder, fixtures, runner=default_model_runner, match_labels=True)
    assert (ours.model_name, ours.fixture_count) == (theirs.model_name, 2)
    assert ours["leakage_disparity"] == pytest.approx(theirs["leakage_disparity"]) != 0
    assert set(theirs.to_dict()) <= set(ours.to_dict())
    for group, result in theirs.per_group.items():
        for key in set(result.to_dict()) - {"recall"}:
            assert ours["per_group"][group][key] == ours.per_group[group][key] == pytest.approx(result[key])
