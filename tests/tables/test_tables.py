import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.tables import Row, Table, label, numbers, read_table

PLAIN = "arm,score\ncafé,1.5\nb,2000\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ["arm", "score"], **options)

    return read


def column(*cells):
    return Table(Path("t"), tuple(Row(line, {"x": cell}) for line, cell in enumerate(cells, 1)))


@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        *(PLAIN.replace(",", separator) for separator in ("\t", ";", "|", " , ")),
        *(PLAIN.replace("\n", ending) for ending in ("\r\n", "\r", ",,\n", "\n,\n\n")),
        "sep=:\n" + PLAIN.replace(",", ":"),
        '"Results, by arm\n\n' + PLAIN,
        PLAIN.upper(),
        PLAIN.replace("b", "\uff42").replace("1.5", "\uff11\uff0e\uff15"),
        "arm;score\ncafé;1,5\nb;2.000\n",
        ',arm,,score\n0,café,,1.5\n1,b,,"2,000"\n',
        '"arm", "score"\n"café", "1.5"\n"b", "2 000"',
        '{"Arm": "café", "score": 1.5}\n\n{"score": "2e3", "arm": "b"}\n',
    ],
)
def test_files_as_people_save_them_read_alike(read, content):
    table = read(content)
    assert [label(row.cells["arm"]) for row in table.rows] == ["café", "b"]
    assert numbers(table, "score") == [1.5, 2000]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("20°C", "cp1252"), ("été", "mac_roman"), ("Москва", "cp1251"), ("東京", "shift_jis")],
)
def test_a_code_page_is_never_guessed(read, text, encoding):
    content = f"arm,score\na,1\n{text},2\n".encode(encoding)
    with pytest.raises(InputError, match=r"line 3: .* is not utf-8.*encoding="):
        read(content)
    assert read(content, encoding=encoding).rows[1].cells["arm"] == text


@pytest.mark.parametrize("depth", [101, 400, 900, 100_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_a_deeply_nested_row_is_refused_with_its_line(read, depth, opening, closing):
    def row(depth):
        return f'{{"arm": {opening * depth}1{closing * depth}, "score": 1}}\n'

    assert len(read(row(100) * 2).rows) == 2
    with pytest.raises(InputError, match="line 3: "):
        read(row(1) * 2 + row(depth))
    with pytest.raises(InputError):
        read(row(depth))


def test_rows_keep_their_lines_and_long_cells(read):
    table = read(f'Title\n\narm,score\n"a\nb", 01\n\n{"c" * 200_000}\n', optional=["task"])
    assert table.rows == (
        Row(4, {"arm": "a\nb", "score": " 01", "task": None}),
        Row(7, {"arm": "c" * 200_000, "score": None, "task": None}),
    )


def test_json_values_keep_their_types(read):
    table = read('{"arm": [1, "\u2028"], "score": "1"}\n{"arm": true}')
    assert table.rows == (
        Row(1, {"arm": [1, "\u2028"], "score": "1"}),
        Row(2, {"arm": True, "score": None}),
    )


@given(st.lists(st.text(' ,;\t|"\r\n\u2028aé1'), min_size=1), st.sampled_from(",;\t|"))
def test_free_text_comes_back_exactly(tmp_path_factory, texts, separator):
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    path = tmp_path_factory.getbasetemp() / "free-text.csv"
    path.write_bytes(written.getvalue().encode())
    assert [row.cells["text"] for row in read_table(path, ["text"]).rows] == texts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "is empty"),
        ("arm,score\n", "no rows"),
        ("Title\narm,scores\na,1", "line 2: there is no column 'score'. Did you mean 'scores'"),
        ("a,1\nb,2", "needs a header row"),
        ("arm,Score,SCORE\na,1,2", "could be 'Score' and 'SCORE'"),
        ("arm,score,\na,1,5", "line 2: '5' lies beyond"),
        ('arm,score\na,"1\nb,2\n', "line 2: a quoted cell"),
        (b"\x1f\x8b\x08", "damaged or cut short"),
        ('[{"arm": 1, "score": 1},\n{"arm"}]', "line 2: .* is not JSON"),
        ('{"arm": {"0": 1}, "score": {"0": 1}}', 'orient="records"'),
        ("arm,score\na,1\nscore,arm\n2,b", "line 3: the header is there again"),
        (b"PK\x03\x04", "workbook"),
        ('{"arm": 1, "score": 1}\n{"arm"', "line 2: .* is not JSON"),
        ('{"arm": 1, "score": 1}\n[1]', "line 2: .* is not a JSON object"),
        ('{"arm": 1, "arm": 2}\n{}', "line 1: the key 'arm' appears twice"),
        ('{"arm": 1}', "no column 'score'"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1.234", "0,125"], [1234, 0.125]),
        (["1,234", "1,000,000"], [1234, 1e6]),
        (["1'234.5", "1\xa0234", "\u22122", "+.5", "1E-3"], [1234.5, 1234, -2, 0.5, 0.001]),
        (["50%", "12,5 %"], [0.5, 0.125]),
        ([1.234, 2], [1.234, 2]),
    ],
)
def test_the_column_settles_its_decimal_mark(cells, expected):
    assert numbers(column(*cells), "x") == expected


@pytest.mark.parametrize("cells", [["1.234", "7"], ["1,234"], ["1,234", "0.5", "0,5"]])
def test_an_ambiguous_number_is_never_guessed(cells):
    with pytest.raises(InputError, match=r"line 1: x is '1.234', either 1\.234 or 1234"):
        numbers(column(*cells), "x")


@pytest.mark.parametrize(
    "cell",
    ["", None, "nan", "1e999", 10**400, float("inf"), True, "1,2,3", "1_0", "2²", ".", "$5", [1]],
)
def test_what_is_not_a_finite_number_is_named(cell):
    with pytest.raises(InputError, match="line 2: x is"):
        numbers(column("1", cell), "x")


def test_percentages_do_not_mix_with_plain_numbers():
    with pytest.raises(InputError, match="line 2: x is '60', among percentages"):
        numbers(column("50%", "60"), "x")


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_reads_back_with_either_mark(value):
    text = f"{value:,}"
    swapped = text.translate(str.maketrans(".,", ",."))
    assert numbers(column(text), "x", decimal=".") == [value]
    assert numbers(column(swapped), "x", decimal=",") == [value]


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [
        "arm,score\na,1\nCELL,2\n",
        'arm\tscore\na\t1\n"CELL"\t2\n',
        '{"arm": "a", "score": 1}\n\n{"arm": "CELL", "score": 2}\n',
    ],
    ids=["csv", "tsv", "jsonl"],
)
def test_a_cell_may_hold_16_mib_and_no_more(read, form):
    with pytest.raises(InputError, match=r"line 3: a cell is over .* \(16 MiB\).*file's path"):
        read(form.replace("CELL", "x" * (2**24 + 1)))
    assert len(read(form.replace("CELL", "x" * 2**24)).rows[1].cells["arm"]) == 2**24
