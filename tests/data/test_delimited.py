import bz2
import csv
import gzip
import lzma
import zipfile
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit_lib import InputError, check
from tests.support import main

PLAIN = "code,g,p\n01,NA,1\n02,Zoë,0\n03,None,1\n"
EXPECTED = {"code": ["01", "02", "03"], "g": ["NA", "Zoë", "None"], "p": ["1", "0", "1"]}
ROLES = {"groups": ["g"], "decision": "p"}
LONG = "code,g,p\n" + "01,a,1\n" * 3000

FORMS = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "mixed line ends": PLAIN.replace("\n", "\r\n", 2),
    "no last line end": PLAIN.strip(),
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "pipes": PLAIN.replace(",", "|"),
    "aligned with spaces": PLAIN.replace(",", "   ").replace("\n", " \n "),
    "stray spaces": PLAIN.replace(",", " , "),
    "spaces around quotes": PLAIN.replace("Zoë", '  "Zoë" '),
    "bom": PLAIN.encode("utf-8-sig"),
    "bom and quotes": PLAIN.replace("code", '"code"').encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "utf-32": PLAIN.encode("utf-32"),
    "windows-1252": PLAIN.encode("cp1252"),
    "gzip": gzip.compress(PLAIN.encode("utf-16")),
    "gzip in two members": gzip.compress(PLAIN[:12].encode()) + gzip.compress(PLAIN[12:].encode()),
    "bzip2 in two streams": bz2.compress(PLAIN[:12].encode()) + bz2.compress(PLAIN[12:].encode()),
    "bzip2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
    "title": "Loans, by site\n\n" + PLAIN,
    "title over two lines": '"Loans\nby site",,\n,,\n' + PLAIN,
    "comments": "# Exported: today\n# By: a, b, c\n" + PLAIN,
    "separator hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "blank rows": PLAIN.replace("02", "\n,,\n   \n02") + ",,\n\n",
    "repeated header": PLAIN.replace("03", "\ufeffCODE,G,P\n03"),
    "totals": PLAIN + "Total,,2\n",
    "units": PLAIN.replace("01", ",,flag\n01"),
    "footnote": PLAIN + "\nSource: the ledger\n",
    "code fence": f"```csv\n{PLAIN}```\n",
    "separator ends the rows": PLAIN.replace("\n", ",\n").replace("p,", "p"),
    "separator ends the header": PLAIN.replace("p\n", "p,\n"),
    "nul padding": PLAIN.replace("NA", "NA\0\0"),
}


@pytest.mark.parametrize("roles", [ROLES, {}], ids=["named", "unnamed"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_text(opened, write, form, roles):
    assert opened(write(FORMS[form]), **roles).columns == EXPECTED


@pytest.mark.parametrize(
    ("form", "said"),
    [
        ("comments", "Skipped 2 lines above"),
        ("repeated header", "1 repeat of the header"),
        ("totals", "row of totals"),
        ("units", "row of units"),
        ("footnote", "1 line of text below"),
        ("windows-1252", "Windows-1252"),
    ],
)
def test_what_was_left_out_or_guessed_is_said(opened, write, form, said):
    data = opened(write(FORMS[form]), **ROLES)
    assert said in data.notes + data.warnings


def test_a_plain_file_needs_no_remark(opened, write):
    data = opened(write(PLAIN), **ROLES)
    assert (data.notes, data.warnings) == ("", "")


def test_a_zip_of_one_file(opened, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", PLAIN)
    assert opened(tmp_path / "a.zip").columns == EXPECTED


def test_named_columns_find_the_header_under_a_full_row(opened, write):
    assert opened(write("Who,What,Result\n" + PLAIN), **ROLES).columns == EXPECTED


def test_total_is_a_label_where_it_is_used_as_one(opened, write):
    assert opened(write("g,p\nTotal,1\nPartial,0\nTotal,\n")).text("g") == ["Total", "Partial", "Total"]
    assert opened(write("g,p\nPartial,0\nTotal,1\n")).text("g") == ["Partial", "Total"]


def test_a_first_row_of_blanks_is_not_a_row_of_units(opened, write):
    assert opened(write("g,p\n,NA\na,1\nb,0\n")).text("p") == ["NA", "1", "0"]


@pytest.mark.parametrize("start", ["code,g,p\n01,a,1\n01,a,1\n", LONG], ids=["near", "far"])
@pytest.mark.parametrize("row", ["02,b", "02,Smith, J,1", "02,Smith, J,", "02", '02,b,"1'])
def test_a_ragged_row_is_refused_by_line(opened, write, start, row):
    with pytest.raises(InputError, match=f"data.csv, line {start.count(chr(10)) + 1} has"):
        opened(write(f"{start}{row}\n03,c,0\n"), **ROLES)


def test_a_cut_off_last_row_is_refused(opened, write):
    with pytest.raises(InputError, match="line 3002 has 2 fields"):
        opened(write(LONG + "02,b"))


def test_rows_that_never_write_their_last_blanks_are_padded_with_a_warning(opened, write):
    data = opened(write("g\tp\tnote\na\t1\nb\t0\tlate\nb\t1\n"), **ROLES)
    assert data.columns == {"g": ["a", "b", "b"], "p": ["1", "0", "1"], "note": [None, "late", None]}
    assert "2 rows shorter" in data.warnings


def test_oddities_far_down_are_found(opened, write):
    data = opened(write((LONG + "code,g,p\n,,\n02,é,0\r\n").encode("cp1252")), **ROLES)
    assert Counter(data.text("g")) == {"a": 3000, "é": 1}


def test_exports_joined_with_columns_in_another_order_are_refused(opened, write):
    with pytest.raises(InputError, match=r"line 5 .* another order"):
        opened(write(PLAIN + "g,code,p\na,04,1\n"))


@pytest.mark.parametrize("above", [0, 500])
@pytest.mark.parametrize("cell", ["x" * 3_000_000, '"' + "é" * 1_500_000 + '"'], ids=["bare", "quoted"])
def test_a_line_over_the_limit_is_called_that(opened, write, above, cell):
    with pytest.raises(InputError, match=rf"line {above + 2} is 3\.0 MB long"):
        opened(write("g,p,note\n" + "a,1,\n" * above + f"a,1,{cell}\nb,0,\n"), **ROLES)


def test_direction_marks_split_no_group_and_reach_no_terminal(write, capsys):
    rows = "\u202eab,1\nab\u200f,0\ncd,1\n" * 40
    assert main(["check", str(write(f"g,p\n{rows}")), "--groups", "g", "--decision", "p"]) == 0
    said = "".join(capsys.readouterr())
    assert ("50.0%" in said, {"\u202e", "\u200f"} & set(said)) == (True, set())


def test_a_bad_byte_in_utf8_is_refused_by_line(opened, write):
    with pytest.raises(InputError, match="line 5 is not valid utf-8"):
        opened(write(PLAIN.encode() + b"04,\xff,1\n"))


@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_two_encodings_in_one_file_never_split_a_group(opened, write, encodings):
    with pytest.raises(InputError, match=f"line {2 + encodings.index('cp1252')} is not valid utf-8"):
        opened(write(b"g,p\n" + b"".join("Métis,1\n".encode(each) for each in encodings)))


def test_a_value_that_names_an_encoding_is_only_a_value(opened, write):
    assert opened(write("g,p\né,charset=windows-1252\n"), **ROLES).text("g") == ["é"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("label", ["é", "€5", "£", "20°", "ÅÄÖ", "18–25"])
def test_short_files_of_symbols_are_not_taken_for_another_encoding(opened, write, label, encoding):
    data = opened(write(f"g,p\n{label},1\n{label},0\n".encode(encoding)), **ROLES)
    assert data.text("g") == [label, label]
    assert ("set `encoding`" in data.notes) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("label", ["a", "é", "Łódź", "18–25"])
def test_utf16_with_no_mark_is_refused_until_it_is_stated(opened, write, label, encoding):
    path = write(f"g,p\n{label},1\n".encode(encoding))
    with pytest.raises(InputError, match=r"UTF-16 with a byte-order mark.*`encoding`"):
        opened(path, **ROLES)
    assert opened(path, encoding=encoding, **ROLES).text("g") == [label]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_longer_than_the_32_mb_that_name_its_encoding(write, encoding):
    path = write(("g,p,note\n" + f"é€,1,{'€' * 50_001}\n" * 350).encode(encoding))
    assert check(path, **ROLES).confusion[["group", "people"]].to_numpy().tolist() == [["é€", 350]]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("before", [2**16 - 1, 2**16, 300_000])
def test_a_first_accent_far_down_or_between_two_reads(opened, write, before, encoding):
    rows = "g,p\n" + "a,1\n" * (before // 4 - 2)
    data = opened(write(f"{rows.ljust(before)}é,0\n".encode(encoding)), **ROLES)
    assert data.text("g")[-2:] == ["a", "é"]


def test_a_byte_order_mark_overrides_a_stated_encoding(opened, write):
    assert opened(write(PLAIN.encode("utf-8-sig")), encoding="cp1252").columns == EXPECTED


def test_a_stated_encoding_overrides_the_guess(opened, write):
    assert opened(write("g,p\nŁódź,1\n".encode("cp1250")), encoding="cp1250").text("g") == ["Łódź"]


@pytest.mark.parametrize(
    ("stated", "said"),
    [("ascii", "line 3 is not valid ascii"), ("utf-16", "not valid utf-16"), ("klingon", "is unknown")],
)
def test_a_wrong_stated_encoding(opened, write, stated, said):
    with pytest.raises(InputError, match=said):
        opened(write(PLAIN), encoding=stated)


def test_stated_encoding_and_delimiter(opened, write):
    data = opened(write("g~p\n女性~1\n".encode("shift_jis")), encoding="Shift_JIS", delimiter="~")
    assert data.columns == {"g": ["女性"], "p": ["1"]}


@pytest.mark.parametrize(
    ("content", "value"),
    [('g,p\n"a \\"b\\"",1\n', 'a "b"'), ('g\tp\n"Bo" Li\t1\n', '"Bo" Li'), ('g,p\n5" tall,1\n', '5" tall')],
)
def test_other_ways_of_quoting(opened, write, content, value):
    assert opened(write(content), **ROLES).columns == {"g": [value], "p": ["1"]}


def test_row_numbers_with_no_name_do_not_shift_the_columns(opened, write):
    assert opened(write('"g" "p"\n"1" "a" 0\n"2" "b" 1\n'), **ROLES).text("g") == ["a", "b"]


@pytest.mark.parametrize("content", ["01,a,1\n02,b,0\n", "f,yes\nm,no\nf,no\n"])
def test_no_header_is_said(opened, write, content):
    with pytest.raises(InputError, match=r"no header.*`columns`"):
        opened(write(content), **ROLES)


@pytest.mark.parametrize("top", ["", "code,g,p\n", "number,sex,hired\n", "| a remark\n", "\ufeff"])
def test_columns_name_the_fields(opened, write, top):
    assert opened(write(top + PLAIN.partition("\n")[2]), columns="code,g,p").columns == EXPECTED


@pytest.mark.parametrize("columns", ["g,p", "a,b,g,p"])
def test_the_wrong_number_of_columns(opened, write, columns):
    with pytest.raises(InputError, match="have 3"):
        opened(write("01,a,1\n02,b,0\n"), columns=columns)


def test_repeated_names_are_an_error_only_where_they_differ_and_are_used(opened, write):
    path = write("g,p,x,p,x\na,1,5,1,5\nb,0,6,0,7\n")
    assert opened(path, **ROLES).columns == {"g": ["a", "b"], "p": ["1", "0"]}
    with pytest.raises(InputError, match="several columns named 'X'"):
        check(path, groups="X", decision="p")


def test_the_exact_spelling_chooses_between_names_that_differ_in_case(opened, write):
    assert opened(write("G,g,p\na,x,1\n"), **ROLES).text("g") == ["x"]


def test_names_that_engines_would_misread(opened, write):
    data = opened(write('marital.status,*,"a""b; --",\nx,y,z,w\n'))
    assert data.columns == {"marital.status": ["x"], "*": ["y"], 'a"b; --': ["z"], "Unnamed: 3": ["w"]}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (b"\x89PNG\0\0\1\xff", "not text"),
        (b"SQLite format 3\0", "SQLite"),
        (gzip.compress(LONG.encode())[:-12], "Cannot decompress"),
        (",".join(f"x{at}" for at in range(5001)), "limit of 5,000"),
    ],
    ids=range(6),
)
def test_unusable_files(opened, write, content, said):
    with pytest.raises(InputError, match=said):
        opened(write(content))


CELLS = st.text(" ,;|\t\"\n'\\aé0.", max_size=6).map(lambda cell: f"x{cell}x")


@given(
    rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-16", "cp1252"]),
    blank_row=st.booleans(),
)
def test_what_a_csv_writer_wrote_is_read_back(opened, tmp_path_factory, rows, delimiter, encoding, blank_row):
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    with path.open("w", encoding=encoding, newline="") as stream:
        csv.writer(stream, delimiter=delimiter).writerows([("g", "p"), *rows, *[("", "")] * blank_row])
    data = opened(path, **ROLES)
    assert list(zip(data.text("g"), data.text("p"), strict=True)) == rows


ADULT = "age,work,weight,school,years,marital,job,family,race,sex,gain,loss,hours,country,income"


def test_raw_adult(opened, shared_data):
    data = opened(shared_data / "adult.data.gz", columns=ADULT, missing="?")
    counts = Counter(zip(data.text("sex"), data.text("income"), strict=True))
    assert (counts["Female", ">50K"], counts["Male", ">50K"], counts.total()) == (1179, 6662, 10771 + 21790)
    assert "?" not in data.text("work")
    assert len(opened(shared_data / "adult.test.gz", columns=ADULT).text("age")) == 16281


def test_raw_german(opened, shared_data):
    data = opened(shared_data / "german.data", columns=[f"x{at}" for at in range(1, 22)])
    young = [label for age, label in zip(data.number("x13"), data.text("x21"), strict=True) if age <= 25]
    assert (young.count("1"), len(young)) == (110, 190)


@pytest.mark.parametrize("name", ["adult.data.gz", "adult.test.gz", "german.data"])
def test_raw_files_ask_for_columns(opened, shared_data, name):
    with pytest.raises(InputError, match="no header"):
        opened(shared_data / name, groups="sex", decision="income")


def test_compas_repeats_are_one_column(opened, shared_data):
    data = opened(shared_data / "compas.csv", groups="race", score="decile_score")
    pairs = zip(data.text("race"), data.number("decile_score"), strict=True)
    assert sum(race == "Caucasian" and score >= 5 for race, score in pairs) == 349 + 505
