import csv
import gzip
import json

import openpyxl
import pandas as pd
import pyarrow
import pytest
from pyarrow import parquet

from drg.data import Sample, files, workbooks
from drg.data.cells import guard
from drg.errors import InputError
from tests.drg.data.files import by_id, loaded, write_csv

HEADER = ["id", "findings", "impression"]
ROWS = [
    ["007", "Clear lungs, no œdema; stable.\nNo effusion.", "None"],
    ["7", 'A 1.5 cm "coin" lesion.', "N/A"],
    ["1e3", "nan", "- Nodule.\n- Scar."],
]
SAMPLES = {row[0]: Sample(*row) for row in ROWS}
TABLE = [HEADER, *ROWS]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(path)


def json_lines(path):
    path.write_text("".join(json.dumps(record) + "\n\n" for record in RECORDS))


def stray_corner(path):
    book = openpyxl.Workbook()
    for row in TABLE:
        book.active.append(row)
    book.active["XFD1048576"] = " "
    book.save(path)


SAVED = {
    "unix.csv": lambda path: write_csv(path, TABLE, lineterminator="\n"),
    "excel.csv": lambda path: write_csv(path, TABLE, "utf-8-sig"),
    "semicolons.csv": lambda path: write_csv(path, TABLE, delimiter=";"),
    "quoted.CSV": lambda path: write_csv(path, TABLE, quoting=csv.QUOTE_ALL),
    "tabs.tsv": lambda path: write_csv(path, TABLE, delimiter="\t"),
    "header.csv": lambda path: write_csv(path, [["ID", " Findings ", "IMPRESSION"], *ROWS]),
    "blanks.csv": lambda path: write_csv(path, [[], HEADER, ["", "", ""], *ROWS, []]),
    "index.csv": lambda path: write_csv(path, [[i or "", *row] for i, row in enumerate(TABLE)]),
    "packed.csv.gz": lambda path: path.write_bytes(
        gzip.compress(write_csv(path, TABLE).read_bytes())
    ),
    "lines.jsonl": json_lines,
    "lines.json": json_lines,
    "records.json": lambda path: path.write_text(json.dumps(RECORDS, indent=1)),
    "wrapped.json": lambda path: path.write_text(json.dumps({"version": 1, "data": RECORDS})),
    "pandas.json": lambda path: pd.DataFrame(RECORDS).to_json(path),
    "rexrank.json": lambda path: path.write_text(
        json.dumps({n: {"section_findings": a, "section_impression": b} for n, a, b in ROWS})
    ),
    "guarded.csv": lambda path: write_csv(path, [map(guard, row) for row in TABLE]),
    "guarded.xlsx": lambda path: workbook(path, data=[list(map(guard, row)) for row in TABLE]),
    "read-me.xlsx": lambda path: workbook(path, notes=[["From the archive."]], data=TABLE),
    "sep.csv": lambda path: path.write_text(
        "sep=;\n" + write_csv(path, TABLE, delimiter=";").read_text()
    ),
    "array.jsonl": lambda path: path.write_text(json.dumps(RECORDS)),
    "corner.xlsx": stray_corner,
    "table.parquet": lambda path: parquet.write_table(
        pyarrow.table(list(zip(*ROWS, strict=True)), HEADER), path
    ),
    "book.xlsx": lambda path: workbook(path, data=TABLE),
    "returns.xlsx": lambda path: workbook(
        path, data=[[cell.replace("\n", "_x000D_\n") for cell in row] for row in TABLE]
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_samples(tmp_path, name):
    SAVED[name](tmp_path / name)
    assert by_id(loaded(tmp_path, path=name)) == SAMPLES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_a_setting_named_in_the_error(tmp_path, encoding):
    write_csv(tmp_path / "t.csv", TABLE, encoding)
    with pytest.raises(InputError, match=r"data\.encoding is utf-8, but .*t\.csv"):
        loaded(tmp_path, path="t.csv")
    assert by_id(loaded(tmp_path, path="t.csv", encoding=encoding)) == SAMPLES


def test_a_workbook_with_two_sheets_needs_one_named(tmp_path):
    workbook(
        tmp_path / "t.xlsx", notes=[["x", "y"]], data=[HEADER, *([n, n, 2.5] for n in (1, 2, 3))]
    )
    with pytest.raises(InputError, match=r"data\.sheet .* choose from notes, data"):
        loaded(tmp_path, path="t.xlsx")
    assert by_id(loaded(tmp_path, path="t.xlsx", sheet="data"))["2"] == Sample("2", "2", "2.5")


def test_named_columns_are_joined_and_rows_are_numbered(tmp_path):
    rows = [["Why", "Seen", "Said"], *([f"why {n}.", f"seen {n}.", "ok"] for n in range(3))]
    write_csv(tmp_path / "t.csv", rows)
    data = loaded(tmp_path, path="t.csv", source=["why", "seen"], target="said")
    columns = ("Why", "why 0."), ("Seen", "seen 0.")
    assert by_id(data)["1"] == Sample("1", "why 0. seen 0.", "ok", columns=columns)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "Reports\nid,findings,impression\n1,SECRET,b", "line 2 looks like the header"),
        ("t.csv", "1,SECRET,normal\n2,SECRET,b", "data.source .* must be the header"),
        ("t.csv", "id,finding,impression\n1,SECRET,b", "no column source or findings"),
        ("t.csv", "findings,Findings,impression\nSECRET,a,b", "two columns findings"),
        ("t.csv", "findings,impression\nSECRET, more,b", "line 2 has 3 cells"),
        ("t.csv", 'findings,impression\na,b\n"SECRET,b\nc,d', "line 3 has a stray quote"),
        ("t.csv", "findings,impression\nSECRET,b\nfindings,impression", "line 3 repeats"),
        ("t.csv", "id,findings,impression\n1,SECRET,b\n1,c,d", "line 3 has the id of line 2"),
        ("t.csv", "id,findings,impression\n,SECRET,b", "line 2 has no id"),
        ("t.csv", f"findings,impression\n{'SECRET ' * 15_000},b", "over 100,000 characters"),
        ("t.jsonl", '{"findings": "SECRET", ', "line 1 is not a JSON object"),
        ("t.jsonl", r'{"findings": "SECRET\ud800", "impression": "b"}', "broken character"),
        ("t.jsonl", f'{{"findings": {"[" * 2000}"SECRET"{"]" * 2000}}}', "nested too deeply"),
        ("t.jsonl", f'{{"findings": {"[" * 10**6}', "line 1 is nested too deeply"),
        ("t.json", "[" * 10**6, "nested too deeply"),
        ("t.json", '{"1": {"findings": "SECRET"}, "1": {}}', "one key twice"),
        ("t.json", '{"train": [{"report": "SECRET"}]}', "set data.format to r2gen"),
        ("t.json", '[{"findings": {"lungs": "SECRET"}}]', "choose from findings.lungs"),
        ("t.csv", "source,findings,impression\nward,SECRET,b", "both source and findings"),
        ("t.parquet", "SECRET", "is not a Parquet file"),
        ("t.xlsx", "SECRET", "is not an xlsx workbook"),
        ("t.csv.gz", "SECRET", "is not a gzip file"),
        ("t.xls", "SECRET", "save it as .xlsx"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_table_is_named_but_never_quoted(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message) as caught:
        loaded(tmp_path, path=name)
    assert name in str(caught.value)
    assert "SECRET" not in str(caught.value)


def test_a_sheet_is_limited_in_area(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_CELLS", 10_000)
    stray_corner(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="spans over 10,000 cells"):
        loaded(tmp_path, path="t.xlsx")


def test_size_is_limited_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 2**19))
    with pytest.raises(InputError, match="holds over 1 MiB"):
        loaded(tmp_path, path="t.csv.gz")
