"""What annotators' tools write, as records of `id`, `text` and `spans`. No message quotes a file."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from audit_lib.data.engine import file_hash
from audit_lib.data.unpack import as_utf8, unpacked
from audit_lib.errors import InputError
from audit_lib.params.schema import Params
from audit_lib.spans.documents import Record, as_record, first
from audit_lib.text import as_text, fold, plural

# Marks a record whose text is the one that its offsets count in, and never a masked copy.
CONVERTED = "__converted"
_OURS = ("gold_spans", "spans", "entities", "results", "predicted_spans", "predictions")
_WRAPPERS = ("documents", "fixtures", "predictions", "records", "data", "annotations")
_BETWEEN = re.compile(r"(?:[\s,\ufeff]+|(?://|#|```)[^\r\n]*)*")
# A line such as `[ O` or `{ O` is a token and its tag.
_JSON_START = re.compile(r"[\[{](?![ \t]+[^\s\[\]{}\"])|\Z")
_XML_START = re.compile(r"\s*<(\?xml|!|\w+[^>]*>\s*<)")
_BRAT_SPAN = re.compile(r"(T\S+)\t(\S+) (\d+ \d+(?:;\d+ \d+)*)(?:\t(.*))?")
_BRAT_ATTRIBUTE = re.compile(r"[AM]\S+\t(\S+) (\S+) ?(.*)")
_TAG = re.compile(r"O|[BIESLU](?:[-_](.+))?")
_ENTITY = re.compile(r"O|[BIESLU][-_].+")
_FIELD = re.compile(r"#\s*(\w[\w ]*?)\s*=\s*(.*)")
_STARTS = re.compile(r"-DOCSTART-|#\s*newdoc\b")


def read_corpus(path: Path, params: Params, notes: list[str]) -> tuple[Iterable[Any], str]:
    """The records of a file or folder, and its hash. `notes` gains what a reader should know of them."""
    try:
        if path.is_dir():
            visible = [file for file in sorted(path.rglob("*")) if "/." not in f"/{file.relative_to(path)}"]
            return _folder(path, visible, params, notes)
        if path.suffix == ".ann":
            return _folder(path.parent, [path], params, notes)
        return _file(path, path.stem, params, notes), file_hash(path)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}. Check the path.") from None


def _folder(root: Path, inside: list[Path], params: Params, notes: list[str]) -> tuple[list[Any], str]:
    """A file's name is its id, with its folders where two names are alike."""
    brat = [file for file in inside if file.suffix == ".ann"]
    files = brat or [file for file in inside if file.suffix.lower() == ".xml"]
    if not files:
        raise InputError(
            f"{root} holds no brat `.ann` or i2b2 `.xml` files. Name a folder of those, or a file."
        )
    texts = [file.with_suffix(".txt") for file in brat]
    if brat and (bare := {file for file in inside if file.suffix == ".txt"} - set(texts)):
        notes.append(f"{root.name} has {plural(len(bare), 'text')} with no `.ann` file, left out.")
    unique = len({file.stem for file in files}) == len(files)
    records: list[Any] = []
    for file in files:
        own = file.stem if unique else file.relative_to(root).with_suffix("").as_posix()
        records += [_brat(file, own, params, notes)] if brat else _file(file, own, params, notes)
    return records, files_hash(root, [*files, *texts])


def files_hash(root: Path, files: Iterable[Path]) -> str:
    """The SHA-256 of `sha256sum`'s lines for these files of a folder."""
    lines = "".join(f"{file_hash(file)}  {file.relative_to(root)}\n" for file in files if file.is_file())
    return hashlib.sha256(os.fsencode(lines)).hexdigest()


def _file(path: Path, own: str, params: Params, notes: list[str]) -> Iterable[Any]:
    plain, kind = unpacked(path, str(path))
    if kind == "parquet":
        return _parquet(plain, params)
    if kind != "text":
        raise InputError(f"{path} is a table. Give JSON Lines or JSON, with one object a document.")
    text = _text(plain, str(path), params, notes).removeprefix("\ufeff")
    if _JSON_START.match(text, _next_value(text, 0)):
        return _json_values(text, path)
    records = _i2b2(text, own, path) if _XML_START.match(text) else _conll(text, str(path))
    return (record | {CONVERTED: True} for record in records)


def _text(path: Path, name: str, params: Params, notes: list[str]) -> str:
    """With its line endings as they are, since offsets count them."""
    plain, guessed = as_utf8(path, name, params.encoding)
    notes += [note for note in guessed if len(notes) < 3]
    return plain.read_bytes().decode("utf-8")


def _json_values(text: str, path: Path) -> Iterator[Any]:
    """The documents in JSON Lines, in an array, or in an object that wraps an array."""
    decoder, at = json.JSONDecoder(), 0
    while (at := _next_value(text, at)) < len(text):
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", text.count("\n", 0, at) + 1)
            raise InputError(
                f"{path}, line {line} is not valid JSON ({getattr(error, 'msg', 'too large a value')}). "
                "Give one object a line, or one array of objects."
            ) from None
        if _is_wrapper(value):
            value = next((value[key] for key in _WRAPPERS if isinstance(value.get(key), list)), value)
        is_many = isinstance(value, list) and not (value and isinstance(value[0], str))
        yield from value if is_many else [value]


def _next_value(text: str, at: int) -> int:
    """The position after any spaces, commas and comments."""
    return _BETWEEN.match(text, at).end()  # type: ignore[union-attr]


def _is_wrapper(value: Any) -> bool:
    """Whether an object is neither a document nor a Label Studio task."""
    own = ("id", "index", "text", "full_text")
    return (
        isinstance(value, dict) and value.keys().isdisjoint(own) and not isinstance(value.get("data"), dict)
    )


def _parquet(path: Path, params: Params) -> Iterator[Record]:
    """A Hugging Face data set keeps the names of its tags in the file's metadata."""
    import pyarrow.parquet as pq

    try:
        table = pq.read_table(path)
    except ValueError:
        raise InputError(f"{path.name} is not a whole Parquet file. Copy or export it again.") from None
    about = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    for key in ("info", "features", "ner_tags", "feature", "names"):
        about = about.get(key, {})
    return in_our_form(table.to_pylist(), path.name, params, about)


def _brat(path: Path, own: str, params: Params, notes: list[str]) -> Record:
    """Each fragment of a split span is a span, with the attributes of the whole."""
    text, marks = (_text(file, str(file), params, notes) for file in (path.with_suffix(".txt"), path))
    spans: list[Record] = []
    attributes: dict[str, Record] = {}
    for number, line in enumerate(re.split(r"\r?\n", marks.removeprefix("\ufeff")), 1):
        if found := _BRAT_ATTRIBUTE.fullmatch(line):
            attributes.setdefault(found[2], {})[found[1]] = found[3] or True
        elif found := _BRAT_SPAN.fullmatch(line):
            edges = [tuple(map(int, part.split())) for part in found[3].split(";")]
            fits = fold(" ".join(text[start:end] for start, end in edges)) == fold(found[4] or "")
            whole = {
                "label": found[2],
                "text": None if fits else found[4],
                "metadata": attributes.setdefault(found[1], {}),
            }
            spans += [whole | {"start": start, "end": end} for start, end in edges]
        elif re.match(r"\s*[TA]\d", line):
            raise InputError(
                f"{path}, line {number} is not brat's. Write `T1`, a tab, `LABEL 4 11`, a tab and the text."
            )
    return {"id": own, "text": text, "spans": spans, CONVERTED: True}


def _i2b2(text: str, own: str, path: Path) -> Iterator[Record]:
    """The 2014 form, with offsets under `TAGS`, or the 2006 one, with `PHI` elements in the text."""
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path}, line {error.position[0]} is not valid XML. Export it again.") from None
    for record in root.findall("RECORD") or [root]:
        if (body := record.find("TEXT")) is None:
            raise InputError(f"{path} has no <TEXT>. Give i2b2's XML, with <TEXT> and <TAGS>.")
        tags = [tag for tag in record.findall("TAGS//*") if tag.get("start") or (tag.attrib and not len(tag))]
        spans: list[Record] = [{"type": tag.tag} | tag.attrib for tag in tags]
        whole = body.text or ""
        for tag in body:
            start, whole = len(whole), whole + "".join(tag.itertext())
            spans.append({"start": start, "end": len(whole)} | tag.attrib)
            whole += tag.tail or ""
        yield {"id": own} | record.attrib | {"text": whole, "spans": spans}


def _tagged(
    tokens: Sequence[Any], tags: Sequence[Any], text: Any, names: Sequence[str], where: str
) -> Record:
    """The `text` and `spans` of IO, BIO, BIOES or BILOU tags. With no text, spaces join the tokens."""
    if len(tokens) != len(tags):
        raise InputError(f"{where} has {len(tokens):,} tokens and {len(tags):,} tags. Give one tag a token.")
    words = [as_text(token) for token in tokens]
    text = text if isinstance(text, str) else " ".join(words)
    spans: list[Record] = []
    end, ongoing = 0, None
    for number, (word, given) in enumerate(zip(words, tags, strict=True), 1):
        if (start := text.find(word, end)) < 0:
            raise InputError(f"{where}: token {number} is not in `text`. Correct it, or leave `text` out.")
        end, tag = start + len(word), as_text(given).strip()
        if tag.lstrip("-").isdecimal() or not tag:
            if not (tag.isdecimal() and int(tag) < len(names)):
                raise InputError(
                    f"{where}: the tag of token {number} has no name. Where tags are numbers, "
                    "give their names in order as tag_names, such as O,B-PER,I-PER."
                )
            tag = names[int(tag)]
        place, kind = (tag[0], found[1] or "") if (found := _TAG.fullmatch(tag)) else ("I", tag)
        if kind == ongoing and place in "IEL":
            spans[-1]["end"] = end
        elif place != "O":
            spans.append({"start": start, "end": end, "label": kind})
        ongoing = kind if place in "BI" else None
    return {"text": text, "spans": spans}


class _Sentence(NamedTuple):
    opens_document: bool
    fields: Record
    rows: list[list[str]]


def _conll(text: str, name: str) -> Iterator[Record]:
    """A document starts at each `-DOCSTART-` or `# newdoc`, or with none, after each blank line.

    A field holds from its sentence to the end of the document, or until it is set again.
    """
    sentences, numbers = _sentences(text, name)
    token, tag = _columns([row for one in sentences for row in one.rows], numbers, name)
    starts = [at for at, one in enumerate(sentences) if one.opens_document]
    for start, end in pairwise([*starts, len(sentences)]):
        whole, spans = "", list[Record]()
        earliest, latest = Record(), Record()
        for _, fields, rows in sentences[start:end]:
            earliest, latest = fields | earliest, latest | fields
            own = _tagged([row[token] for row in rows], [row[tag] for row in rows], None, (), name)
            at = len(whole)
            spans += [
                span | {"start": at + span["start"], "end": at + span["end"], "metadata": latest}
                for span in own["spans"]
            ]
            whole += own["text"] + " "
        yield earliest | {"text": whole[:-1], "spans": spans}


def _sentences(text: str, name: str) -> tuple[list[_Sentence], list[int]]:
    """The sentences, and the line number of each token.

    A comment describes the tokens after it, unless it stands between a token and a blank line.
    """
    lines = [line.strip() for line in re.split(r"\r\n?|\n", text)]
    marked = any(map(_STARTS.match, lines))
    sentences: list[_Sentence] = []
    numbers, waiting, opens, ongoing = [], Record(), True, False
    for number, line in enumerate([*lines, ""], 1):
        cells = [cell.strip() for cell in line.split("\t")] if "\t" in line else line.split()
        if starts := _STARTS.match(line):
            opens, ongoing = True, False
        if not line:
            if ongoing:
                sentences[-1].fields.update(waiting)
                waiting = {}
            opens, ongoing = opens or not marked, False
        elif (found := _FIELD.fullmatch(line)) and not ("=" in cells[0] and _ENTITY.fullmatch(cells[-1])):
            key = found[1].lower().removeprefix("newdoc ")
            waiting["id" if key == "sent_id" and not marked else key] = found[2]
        elif not (starts or (cells[0] == "#" and not _TAG.fullmatch(cells[-1]))):
            if waiting or not ongoing:
                sentences.append(_Sentence(opens, waiting, []))
            sentences[-1].rows.append(cells)
            numbers.append(number)
            waiting, opens, ongoing = {}, False, True
    if late := [key for key in waiting if any(key in one.fields for one in sentences)]:
        raise InputError(
            f"{name} ends with a `# {late[0]}` comment that no token follows. Put each comment before the "
            "tokens that it describes."
        )
    return sentences, numbers


def _columns(table: list[list[str]], numbers: list[int], name: str) -> tuple[int, int]:
    """Where the token and the tag are. The tag is the last of its kind, and tokens may be numbered."""
    widths = [len(row) for row in table]
    usual = max(set(widths), key=widths.count, default=0)
    rows = [row for row in table if len(row) == usual]
    tags = [at for at in range(1, usual) if any(_ENTITY.fullmatch(row[at]) for row in rows)]
    if not tags:
        raise InputError(
            f"{name} is not JSON, XML or CoNLL. In CoNLL, each line has a token and a tag such as B-PER, "
            "with a space or tab between them."
        )
    for number, width in zip(numbers, widths, strict=True):
        if width != usual:
            raise InputError(
                f"{name}, line {number} has {width} columns, and most have {usual}. Give a token and its tag."
            )
    kinds = [
        {row[at][2:] for row in rows} - {""} for at in tags if all(_TAG.fullmatch(row[at]) for row in rows)
    ]
    if any(earlier & kinds[-1] or (earlier and not kinds[-1]) for earlier in kinds[:-1]):
        raise InputError(f"{name} has two columns of entity tags. Keep only the one to read.")
    return int(tags[-1] > 1 and all(row[0].isdecimal() for row in table)), tags[-1]


def in_our_form(
    records: Iterable[Any], name: str, params: Params, tag_names: Sequence[str] = (), *, masks: bool = False
) -> Iterator[Record]:
    """Each record with its spans under a key that we read, whichever tool wrote it."""
    feature = getattr(getattr(records, "features", {}).get("ner_tags"), "feature", None)
    names = params.tag_names or tag_names or getattr(feature, "names", ())
    for number, given in enumerate(records, 1):
        where = f"{name}, record {number}"
        if isinstance(given, (list, tuple)) and len(given) == 2 and isinstance(given[1], dict):
            given = given[1] | {"text": given[0]}
        elif hasattr(given, "ents") and hasattr(given, "to_json"):
            given = given.to_json()
        if (record := as_record(given)) is None:
            raise InputError(f"{where} is not an object with `id`, `text` and `spans`.")
        try:
            converted = _converted(record, names, where, "predictions" if masks else "annotations")
        except (AttributeError, TypeError):
            raise InputError(f"{where} is not as its tool writes it. Export it again, in full.") from None
        yield record | converted | {CONVERTED: True} if converted else record


def _converted(record: Record, names: Sequence[str], where: str, side: str) -> Record:
    if "ents" in record and not isinstance(record.get("spans"), list):
        # Nested gold spans can only be in span groups. Beside `ents`, those of a model are not its masks.
        ents, grouped = record["ents"] or [], list(chain(*record.get("spans", {}).values()))
        every = {(one.get("start"), one.get("end"), one.get("label")): one for one in (*grouped, *ents)}
        return {"spans": ents if ents and side == "predictions" else list(every.values())}
    if isinstance(record.get("data"), dict) and ("annotations" in record or "predictions" in record):
        return _label_studio(record, side, where)
    if not record.keys().isdisjoint(_OURS):
        return {}
    tokens, tags = record.get("tokens"), first(record, ("ner_tags", "tags", "labels"))
    if isinstance(tokens, (list, tuple)) and isinstance(tags, (list, tuple)):
        return _tagged(tokens, tags, record.get("text"), names, where)
    if "annotation_id" in record:
        # Label Studio's short form keeps spans under the name of whichever control made them.
        lists = (value for value in record.values() if isinstance(value, list))
        values = [one for one in chain(*lists) if isinstance(one, dict) and _is_region(one)]
        text = _text_of(record)
        return {
            "text": text,
            "spans": _regions([{"value": one} for one in values], text, where),
            "label": None,
        }
    # doccano.
    if isinstance(spans := first(record, ("label", "labels")), list):
        return {"spans": spans, "label": None} | (
            {"text": record["data"]} if "text" not in record and "data" in record else {}
        )
    return {}


def _label_studio(task: Record, side: str, where: str) -> Record:
    """`side` is the list to read."""
    data = as_record(task["data"]) or {}
    text = _text_of(data)
    done = [one for one in task.get(side) or [] if not one.get("was_cancelled")]
    versions = []
    for annotation in [one for one in done if one.get("ground_truth")] or done:
        results = annotation.get("result", [])
        placed = [one for one in results if _is_region(one.get("value", {}))]
        others = [one for one in results if not _is_region(one.get("value", {}))]
        versions.append((_regions(placed, text, where), _chosen(others)))
    if not versions or any(version != versions[0] for version in versions):
        fault = f"{side} that differ" if versions else f"no {side}"
        raise InputError(
            f"{where} has {fault}. Export only tasks that have one, or one marked as ground truth."
        )
    spans, fields = versions[0]
    return data | fields | {"id": task.get("id", data.get("id")), "text": text, "spans": spans}


def _text_of(data: Record) -> Any:
    return data.get(
        "text", max((one for one in data.values() if isinstance(one, str)), key=len, default=None)
    )


def _is_region(value: Record) -> bool:
    return any(key == "start" or key.endswith("labels") for key in value)


def _regions(results: list[Record], text: str, where: str) -> list[Record]:
    """A span for each marked stretch, whichever controls describe it."""
    by_place: dict[str, list[Record]] = {}
    for result in results:
        place = [result.get("id"), *map(result["value"].get, ("start", "end", "startOffset", "endOffset"))]
        by_place.setdefault(str(place), []).append(result)
    spans = []
    for own in by_place.values():
        value = {key: each for one in own[::-1] for key, each in one["value"].items()}
        if "startOffset" in value:
            # Here `start` names an element or a paragraph, and offsets count in the text as it is displayed.
            if "globalOffsets" not in value or re.search(r"<[a-zA-Z/!]|&#?\w+;", str(text)):
                raise InputError(
                    f"{where} has a span whose offsets count in displayed HTML or paragraphs, not in the "
                    "text that a masker reads. Label the plain text with Label Studio's <Text> tag, or "
                    "convert the spans to `start` and `end` in that text."
                )
            value |= value["globalOffsets"]
        labels = [each for key, each in value.items() if key.endswith("labels") and each]
        label = [*labels, *(path[-1] for path in value.get("taxonomy", ())), ""][0]
        spans.append(value | {"label": label, "metadata": _chosen(own)})
    return sorted(spans, key=lambda one: str((one.get("start"), one.get("end"))))


def _chosen(results: list[Record]) -> Record:
    """What was picked in each control, by its name. Of a path in a taxonomy, that is the last step."""
    fields = {}
    for result in results:
        value = result.get("value", {})
        if picked := value.get("choices") or [path[-1] for path in value.get("taxonomy", ())]:
            fields[result.get("from_name", "").lower()] = picked[0] if len(picked) == 1 else picked
    return fields
