import gc
import subprocess
import sys
from itertools import combinations

import pytest

from drg.data import DataSettings
from drg.errors import InputError, SettingError
from tests.drg.data.files import by_id, loaded, write_csv

HEADER = ["id", "patient", "findings", "impression"]
ROWS = [[f"r{n}", f"p{n // 4}", f"findings {n}", f"impression {n}"] for n in range(200)]


def table(folder, rows=ROWS, name="t.csv", header=HEADER, **settings):
    write_csv(folder / name, [header, *rows])
    return loaded(folder, path=name, **settings)


def three_files(folder, train=ROWS[:8], test=ROWS[8:12], header=HEADER, **settings):
    write_csv(folder / "train.csv", [header, *train])
    write_csv(folder / "test.csv", [header, *test])
    return loaded(folder, train="train.csv", test="test.csv", **settings)


def sizes(data):
    return len(data.train), len(data.val), len(data.test)


def assert_apart(data, key):
    for first, second in combinations((data.train, data.val, data.test), 2):
        assert not set(map(key, first)) & set(map(key, second))


def test_shares(tmp_path):
    assert sizes(table(tmp_path)) == (140, 20, 40)
    data = table(tmp_path, split={"train": 0.9, "test": 0.1})
    assert (sizes(data), list(data.splits)) == ((180, 0, 20), ["test"])
    assert sizes(table(tmp_path, ROWS[:12:4])) == (1, 1, 1)
    assert gc.isenabled()


def test_the_split_follows_the_seed_and_not_the_order_of_rows(tmp_path):
    test = set(table(tmp_path).test)
    assert set(table(tmp_path, ROWS[::-1]).test) == test
    assert set(table(tmp_path, seed=1).test) != test


def test_a_patient_stays_on_one_side(tmp_path):
    data = table(tmp_path, group="patient")
    assert sizes(data) == (140, 20, 40)
    assert_apart(data, lambda sample: sample.group)


def test_equal_sources_stay_on_one_side(tmp_path):
    rows = [[n, "", f"{'Findings ' if n % 3 else 'findings'} {n % 40}", "x"] for n in range(200)]
    data = table(tmp_path, rows)
    assert_apart(data, lambda sample: sample.source.split()[-1])
    assert not any(data.seen(data.test))


@pytest.mark.parametrize(
    "name", ["patient_id", "PatientID", "Subject ID", "MRN", "deid_patient_id"]
)
def test_a_column_named_as_patients_is_the_group(tmp_path, name):
    header = ["id", name, "findings", "impression"]
    data = table(tmp_path, header=header)
    assert_apart(data, lambda sample: sample.group)
    assert data.digests == table(tmp_path, header=header, group=name).digests
    assert f"Each patient in {name} stays in one split" in data.describe()
    assert f"Read source from findings, target from impression, id from id, group from {name}." in (
        data.describe()
    )


def test_data_without_repeated_patients_is_split_as_if_it_named_none(tmp_path):
    unnamed = table(tmp_path, header=["id", "patient_age", "findings", "impression"])
    assert unnamed.test[0].group is None
    assert table(tmp_path, group="none").digests == unnamed.digests
    assert table(tmp_path, [[n, n, *rest] for n, _, *rest in ROWS]).digests == unnamed.digests
    assert table(tmp_path, [[n, "", *rest] for n, _, *rest in ROWS]).digests == unnamed.digests


def test_two_columns_of_patients_must_agree(tmp_path):
    header = [*HEADER, "mrn"]
    assert table(tmp_path, [[*r, f"m{r[1]}"] for r in ROWS], header=header).test[0].group[0] == "p"
    with pytest.raises(SettingError, match=r"data\.group must name .* both patient and mrn"):
        table(tmp_path, [[*row, row[0]] for row in ROWS], header=header)


@pytest.mark.parametrize("name", ["id", "accession", "case", "findings_note"])
def test_test_rows_in_the_training_file_are_refused(tmp_path, name):
    header = [name, "ward", "findings", "impression"]
    with pytest.raises(InputError, match="1 of the 5 test rows are also train rows"):
        three_files(tmp_path, test=[*ROWS[8:12], ROWS[5]], header=header)


@pytest.mark.parametrize(("val", "test"), [("a", "b"), ("b", "a"), ("b", "b")])
def test_no_file_is_two_splits(tmp_path, val, test):
    for name, rows in (("a", ROWS[:8]), ("b", ROWS[8:16])):
        write_csv(tmp_path / name, [row[2:] for row in [HEADER, *rows]])
    with pytest.raises(InputError, match=r"8 of the 8 .* rows are also"):
        loaded(tmp_path, train="a", val=val, test=test)


def test_files_that_each_number_their_rows_may_share_a_text(tmp_path):
    test = [["r0", "q", "findings 0", "x"], *([f"r{n}", "q", f"new {n}", "x"] for n in (1, 2, 3))]
    assert "1 of 4 test inputs" in three_files(tmp_path, test=test).describe()


def test_a_column_can_give_the_split(tmp_path):
    sides = ["Test", "validate", *["train"] * 48]
    rows, header = [[*row, sides[n // 4]] for n, row in enumerate(ROWS)], [*HEADER, "split"]
    assert "`split_column: split`" in table(tmp_path, rows, header=header).describe()
    assert sizes(table(tmp_path, rows, header=header, split_column="split")) == (192, 4, 4)
    with pytest.raises(InputError, match="line 2 must have train, val or test under id"):
        table(tmp_path, rows, header=header, split_column="id")


def test_files_that_share_a_patient_are_refused(tmp_path):
    with pytest.raises(InputError, match="two splits: train, line 9 and test, line 2"):
        three_files(tmp_path, test=ROWS[7:12])


def test_a_row_without_its_patient_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 202 has no patient.* none"):
        table(tmp_path, [*ROWS, ["x", "", "a", "b"]])


def test_seen_ignores_case_and_spacing(tmp_path):
    data = three_files(tmp_path, test=[["a", "q", "Findings  3", "x"], ["b", "q", "new", "x"]])
    assert data.seen(data.test) == [True, False]
    assert "under other ids: 1 of 2 test inputs" in data.describe()


def test_limit_takes_the_first_rows(tmp_path):
    whole, limited = table(tmp_path), table(tmp_path, limit={"train": 5, "test": 3})
    assert (limited.train, limited.val, limited.test) == (
        whole.train[:5],
        whole.val,
        whole.test[:3],
    )


def test_rows_left_out_are_counted(tmp_path):
    data = table(tmp_path, [*ROWS, ["a", "", "", "x"], ["b", "", "x", " "], ["c", "", "x", ""]])
    assert (len(by_id(data)), data.left_out) == (200, {"no source": 1, "no target": 2})


def test_digests_follow_content_and_not_place(tmp_path):
    assert table(tmp_path, name="moved.csv").digests == table(tmp_path).digests

    def changed(**files):
        before, after = three_files(tmp_path).digests, three_files(tmp_path, **files).digests
        return [split for split in before if before[split] != after[split]]

    renamed = [[f"new-{name}", *rest] for name, *rest in ROWS]
    assert changed(train=[*ROWS[:7], [*ROWS[7][:3], "edited"]]) == ["train"]
    assert changed(train=renamed[:8]) == []
    assert changed(test=renamed[8:12]) == ["test"]


@pytest.mark.parametrize(
    ("given", "key", "problem"),
    [
        ({}, "path", "is missing"),
        ({"path": "absent.csv"}, "path", "names nothing"),
        ({"pth": "t.csv"}, "pth", "did you mean path"),
        ({"format": "gaic"}, "format", "did you mean gaiic"),
        ({"train": "t.csv"}, "test", "is missing"),
        ({"path": "t.csv", "test": "t.csv"}, "test", "cannot go with data.path"),
        ({"train": "t.csv", "test": "t.csv", "seed": 1}, "seed", "split already"),
        ({"format": "gaiic", "path": "t.csv", "group": "x"}, "group", "does not use it"),
        ({"path": "t.csv", "split": {"train": 80, "test": 20}}, "split", "add up to 1"),
        ({"path": "t.csv", "limit": 5}, "limit", "must be a mapping"),
        ({"path": "t.csv", "limit": {"tset": 5}}, "limit.tset", "did you mean test"),
        ({"path": "t.csv", "limit": {"test": 0}}, "limit.test", "above 0"),
        ({"path": "t.csv", "source": 3}, "source", "must be a name"),
        ({"path": "t.csv", "group": "patent"}, "group", "choose from id, patient"),
        ({"path": "t.csv", "target": "findings"}, "target", "also the source"),
        ({"path": "t.csv", "encoding": "utf-9"}, "encoding", "names no encoding"),
        ({"path": "t.csv", "delimiter": "tab"}, "delimiter", "one character"),
        ({"path": "t.csv", "sheet": "data"}, "sheet", "has no effect"),
        ({"path": "t.csv", "split_column": "id", "seed": 1}, "seed", "has no effect"),
        ({"format": "synthetic", "images": "."}, "images", "does not use it"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, given, key, problem):
    table(tmp_path)
    with pytest.raises(SettingError, match=problem) as caught:
        loaded(tmp_path, **given)
    assert caught.value.key == f"data.{key}"


def test_a_name_and_a_list_of_one_are_the_same_setting():
    one, listed = (DataSettings.build({"path": "t", "source": s}) for s in ("seen", ["seen"]))
    assert one == listed


def test_importing_loads_nothing_slow():
    slow = "{'torch', 'sklearn', 'pyarrow', 'openpyxl'}"
    code = f"import sys, drg.data, drg.baselines; print(sys.modules.keys() & {slow})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_unlabelled_sources_never_include_a_scored_one(tmp_path):
    write_csv(tmp_path / "more.csv", [["Findings"], ["new"], ["FINDINGS  9"], ["findings 1"]])
    data = three_files(tmp_path, unlabelled="more.csv")
    assert [sample.source for sample in data.unlabelled] == ["new", "findings 1"]
    assert data.left_out == {"unlabelled, but a validation or test source": 1}
