import csv
import zipfile
from pathlib import Path

import pytest
from openpyxl import load_workbook

import drgctl as api
from drg.data import Sample
from orchestrator.store import open_store
from tests.orchestrator.store.filling import baseline, drgctl, fill, model, rows, trial

TEXTS = ["=HYPERLINK(1)", "- Nodule.", "@x", "007", "1/2", "#N/A", '肺 "a", b;']
TEST = [Sample(f"s{i}", f"source {i}", f"reference {i}", f"p{i // 2}") for i in range(80)]
OURS = trial(model())


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    address = str(tmp_path_factory.mktemp("review") / "store.db")
    outputs = {
        OURS.id: [f"Good {i}." for i in range(80)],
        "nearest": [f"Poor {i}." for i in range(80)],
        "constant": [f"spaced {i} ." for i in range(80)],
        "odd": [*TEXTS, "a\x0bB\x1b"] * 10,
    }
    systems = [(OURS if name == OURS.id else baseline(name), o) for name, o in outputs.items()]
    with open_store(address, create=True) as store:
        fill(store, "study", [model()], systems, {"test": TEST})
    return address


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells(path="review.xlsx"):
    return [[cell.value or "" for cell in row] for row in load_workbook(path).active]


def filled(db, first="1", second="2", tie="tie"):
    """Of 20 cases, 12 prefer ours, 4 the other, 3 are ties, and one is skipped."""
    drgctl(db, "review", OURS.id, "nearest", "--cases=20")
    header, *body = cells()
    for number, row in enumerate(body[:19]):
        is_first = row[3].startswith("Good") == (number < 12)
        row[5] = tie if number >= 16 else first if is_first else second
    return [header, *body]


def save(table, path="review.csv", **dialect):
    with Path(path).open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **dialect).writerows(table)
    return path


def counts(path, *options):
    return [(row["count"], row["cases"]) for row in rows("", "review", "--read", path, *options)]


EXPECTED = [(12, 19), (4, 19), (3, 19), (12, 16)]


def test_the_sheet_is_balanced_and_names_no_system(db):
    drgctl(db, "review", OURS.id, "nearest", "--cases=30")
    header, *body = cells()
    assert header == ["case", "source", "reference", "report 1", "report 2", "preferred", "comment"]
    assert sum(row[3].startswith("Good") for row in body) == 15
    numbers = [int(row[2].split()[1]) for row in body]
    assert len({number // 2 for number in numbers}) == 30 and numbers != sorted(numbers)
    assert [sorted(row[3:5]) for row in body] == [[f"Good {n}.", f"Poor {n}."] for n in numbers]
    with zipfile.ZipFile("review.xlsx") as book:
        content = b"".join(map(book.read, book.namelist())).decode()
    assert not [name for name in ("nearest", OURS.id[:8], "study") if name in content]
    assert {path.stat().st_mode & 0o777 for path in Path().glob("review*")} == {0o600}


def test_only_a_seed_repeats_a_draw(db):
    sheets = [
        cells(api.review(OURS.id, "nearest", out=f"{number}.xlsx", seed=seed, db=db))
        for number, seed in enumerate([1, 1, None, None])
    ]
    assert sheets[0] == sheets[1] and sheets[2] != sheets[3]


def test_a_tokenisers_habits_do_not_give_a_side_away(db):
    drgctl(db, "review", OURS.id, "constant")
    for row in cells()[1:]:
        number = row[2].split()[1]
        assert sorted(row[3:5]) == [f"good {number}.", f"spaced {number}."]


def test_texts_stay_text(db):
    for out in ("a.xlsx", "b.csv"):
        drgctl(db, "review", "odd", "nearest", "--seed=0", "--out", out)
    written = [cell for row in load_workbook("a.xlsx").active for cell in row if cell.value]
    assert {cell.data_type for cell in written} == {"s"}
    assert {text.lower() for text in TEXTS} <= {cell.value.lower() for cell in written}
    assert ",'=hyperlink(1)," in Path("b.csv").read_text().lower()


def test_a_filled_workbook_gives_rates_and_is_never_overwritten(db):
    table = filled(db, 1, 2)
    book = load_workbook("review.xlsx")
    for line, row in enumerate(table, 1):
        book.active.cell(line, 6, row[5] or None)
    book.active.insert_rows(1)
    book.active["A1"] = "Read on Monday"
    book.save("review.xlsx")
    assert "exists" in drgctl(db, "review", OURS.id, "nearest", exit_code=2).stderr
    assert counts("review.xlsx") == EXPECTED
    decided = api.read_review("review.xlsx").iloc[-1]
    assert list(decided[["rate", "low", "high", "p"]]) == pytest.approx(
        [0.75, 0.5050, 0.8982, 0.0768], abs=1e-4
    )
    printed = drgctl("", "review", "--read=review.xlsx")
    assert "12 of 16  75.0%  50.5%–89.8%" in printed.stdout and "B is nearest" in printed.stdout
    assert "1 of the 20 cases have no answer" in printed.stderr


@pytest.mark.parametrize(
    "answers",
    [("Report 1", " report2 ", "Tie."), ("1,0", "2.00", "="), ("left", "#\uff12", "Same")],
)
def test_answers_are_read_as_people_write_and_sort_them(db, answers):
    header, *body = filled(db, *answers)
    table = [header, *sorted(body, key=lambda row: row[5]), ["Total", *[""] * 4, "19", ""]]
    path = save([["", *row[::-1]] for row in table], "back.csv", delimiter=";")
    assert counts(path, "--key=review-key.csv") == EXPECTED


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        *((5, text, "line 3 must have 1, 2, tie or nothing") for text in ("A", "1/2", "1?", "0")),
        (0, "XXXXXX-002", "line 3 has a case that review-key.csv lacks"),
        (0, "", "line 3 has an answer, but nothing under case"),
        (0, None, "line 3 repeats the case of line 2"),
    ],
)
def test_an_unclear_row_is_refused_by_its_line(db, column, text, message):
    table = filled(db)
    table[2][column] = table[1][0] if text is None else text
    assert message in drgctl("", "review", "--read", save(table), exit_code=2).stderr
