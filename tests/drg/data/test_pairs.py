import json

import pytest

from drg.data import FileOptions, read_pairs
from drg.errors import InputError

REFERENCES = "accession,impression\nA1,One.\nA2,Two.\nA3,Three.\n"
RIGHT = [("A1", "a", "One."), ("A2", "b", "Two."), ("A3", "c", "Three.")]
ONE_FILE = "id,report,generated\n1,No acute disease.,Small left effusion.\n"


def read(hypotheses, references, sheet=None, delimiter=None, **columns):
    options = FileOptions(sheet=sheet, delimiter=delimiter)
    return read_pairs(hypotheses, references, options, **columns)


def texts(pairs):
    return [(s.id, out, s.target) for out, s in zip(pairs.outputs, pairs.samples, strict=True)]


@pytest.mark.parametrize("end", ["", "\n\n \n"])
@pytest.mark.parametrize("other_end", ["", "\n"])
def test_a_blank_line_is_an_empty_output(write, end, other_end):
    pairs = read(write("h.txt", f"\nb\n\n{end}"), write("r.txt", f"x\ny\nz\n{other_end}"))
    assert texts(pairs) == [("1", "", "x"), ("2", "b", "y"), ("3", "", "z")]


def test_an_empty_cell_in_a_single_column_is_an_empty_output(write):
    pairs = read(write("h.csv", 'output\n""\nb\n\n'), write("r.txt", "x\ny\n"))
    assert texts(pairs) == [("1", "", "x"), ("2", "b", "y")]


@pytest.mark.parametrize(
    ("name", "outputs", "said"),
    [
        ("h.csv", "accession,prediction\nA3,c\nA1,a\nA2,b\n", "joined on accession"),
        ("h.csv", ",case,prediction\n0,A3,c\n1,A1,a\n2,A2,b\n", "joined on case = accession"),
        ("h.txt", "id\thypothesis\nA3\tc\nA1\ta\nA2\tb\n", "joined on id = accession"),
        ("h.txt", "hypothesis\na\nb\nc\n", "paired in order"),
        ("h.csv", "sample_id,hypothesis\n1,a\n2,b\n3,c\n", "paired in order"),
        ("h.json", '{"A3": "c", "A1": "a", "A2": ["b"]}', "column text"),
        ("h.json", '["a", "b", "c"]', "each entry"),
        (
            "h.json",
            json.dumps([{"image_id": n, "caption": text} for n, text, _ in RIGHT[::-1]]),
            "column caption",
        ),
        (
            "h.json",
            json.dumps({n: {"report": r, "model_prediction": text} for n, text, r in RIGHT[::-1]}),
            "column model_prediction",
        ),
    ],
)
def test_each_output_meets_its_reference(write, name, outputs, said):
    pairs = read(write(name, outputs), write("r.csv", REFERENCES))
    assert texts(pairs) == RIGHT
    assert said in pairs.summary
    assert "references from column impression" in pairs.summary


def test_any_shared_column_of_unique_values_joins(write):
    outputs = write("h.csv", "findings,output\nSeen two.,b\nSeen one.,a\n")
    references = write("r.csv", "findings,target\nSeen one.,x\nSeen two.,y\n")
    assert texts(read(outputs, references)) == [("1", "a", "x"), ("2", "b", "y")]
    assert read(outputs, references, id_column="none").outputs == ["b", "a"]


def test_numbered_outputs_are_not_joined_to_other_numbers(write):
    outputs = write("h.csv", "sample_id,hypothesis\n1,a\n2,b\n")
    assert read(outputs, write("r.csv", "case,target\n2,x\n1,y\n")).outputs == ["a", "b"]


def test_two_exports_are_joined_on_the_names_that_they_share(write):
    outputs = write("h.csv", "sample_id,position,hypothesis\n2,0,a\n1,2,c\n0,1,b\n")
    references = write("r.csv", "sample_id,position,reference\n1,2,z\n2,0,x\n0,1,y\n")
    assert texts(read(outputs, references)) == [("1", "c", "z"), ("2", "a", "x"), ("0", "b", "y")]


def test_coco_results_meet_their_annotations(write):
    annotations = [
        {"id": 7, "image_id": 2, "caption": "y"},
        {"id": 8, "image_id": 1, "caption": "x"},
    ]
    references = write("r.json", json.dumps({"images": [{"id": 1}], "annotations": annotations}))
    outputs = write("h.json", '[{"image_id": 1, "caption": "a"}, {"image_id": 2, "caption": "b"}]')
    assert texts(read(outputs, references)) == [("2", "b", "y"), ("1", "a", "x")]


def test_patients_are_found_by_name(write):
    outputs = write("h.csv", "report,dicom_id\nb,7\n,007\n")
    references = write("r.tsv", "id\treference\tpatient\n007\tx\tp\n7\ty\tp\n")
    pairs = read(outputs, references)
    assert texts(pairs) == [("007", "", "x"), ("7", "b", "y")]
    assert (pairs.samples[0].group, "Patients are in patient" in pairs.summary) == ("p", True)
    assert read(outputs, references, group_column="none").samples[0].group is None


def test_a_gaiic_submission_is_joined_to_its_test_set(write):
    pairs = read(write("h.csv", "1,\n0,50 10\n"), write("r.csv", "0,14,50\n1,15,51\n"))
    assert texts(pairs) == [("0", "50 10", "50"), ("1", "", "51")]


def test_an_annotation_gives_the_split_that_is_asked_for(write):
    content = {split: [{"id": split, "report": split}] for split in ("training", "val", "test")}
    files = write("h.txt", "a\n"), write("annotation.json", json.dumps(content))
    assert texts(read(*files, split="val")) == [("val", "a", "val")]
    with pytest.raises(InputError, match="the training split is not scored"):
        read(*files, split="train")


def test_no_column_is_scored_against_itself(write):
    path = write("both.csv", ONE_FILE)
    for columns in ({}, {"hypothesis_column": "Report", "reference_column": "report"}):
        with pytest.raises(InputError, match="against itself; choose from id, report, generated"):
            read(path, path, **columns)
    with pytest.raises(InputError, match="choose from id, report, generated"):
        read(path, write("copy.csv", ONE_FILE))
    with pytest.raises(InputError, match="against itself"):
        read(write("r.txt", "x\n"), write("r.txt", "x\n"))
    assert read(path, path, hypothesis_column="generated").outputs == ["Small left effusion."]


@pytest.mark.parametrize(
    ("suffix", "outputs", "references", "message"),
    [
        ("txt", "a\nb\n", "x\n", "has 2 texts and .* has 1"),
        ("txt", "a\nb\nc\n", "x\n\nz\n", "line 2 has no reference"),
        ("txt", "", "x\n", "has no rows"),
        ("txt", "A1,a\nA2,b\nA3,c\n", "A1|x\nA2|y\nA3|z\n", "must be the header"),
        ("txt", "A1\ta\nA2\t\n", "x\ny\n", "must be the header"),
        ("txt", "sample_id  hypothesis\n---------  ---\n1  a\n", "x\ny\nz\n", "--format csv"),
        ("csv", "id,text\n1,a\n", "id,text\n1,x\n2,y\n", "h.csv lacks 1 of the ids"),
        ("csv", "id,text\n1,a\n2,b\n", "id,text\n1,x\n", "r.csv lacks 1 of the ids"),
        ("csv", "id,text\n1,a\n1,b\n", "id,text\n1,x\n", "line 3 has the id of line 2"),
        ("csv", "case,text\nB,a\nC,b\n", "case,text\nA,x\nB,y\n", "h.csv lacks 1 of the ids"),
        ("csv", "case,text\nB,a\nB,b\n", "case,text\nA,x\nB,y\n", "line 3 has the id of line 2"),
        ("csv", "n,uid,text\n1,7,a\n", "n,uid,text\n1,007,x\n", "leading zeros"),
        ("csv", "id,case,text\n1,A,a\n2,B,b\n", "id,case,text\n1,B,x\n2,A,y\n", "id and case pair"),
        ("csv", "p,text\nA,a\nA,b\nB,c\n", "p,text\nB,x\nA,y\nA,z\n", "in different orders"),
        ("csv", "reference,output\nx.,a\nx.,b\ny.,c\n", "text\ny.\nx.\nx.\n", "different orders"),
        ("csv", "output,prediction\na,b\n", "text\nx\n", "both prediction and output"),
        ("csv", "text\na\n", "reference,impression\nx,y\n", "both reference and impression"),
        ("csv", "Outputs,\nid,text\n1,a\n", "id,text\n1,x\n", "line 2 looks like the header"),
        ("csv", "id,guess\n1,a\n", "id,text\n1,x\n", "hypothesis must name .* from id, guess"),
        ("json", '{"1": ["a"]}', '{"1": ["x", "y"]}', "several texts for one id"),
    ],
)
def test_files_that_do_not_pair_up_are_refused(write, suffix, outputs, references, message):
    with pytest.raises(InputError, match=message):
        read(write(f"h.{suffix}", outputs), write(f"r.{suffix}", references))


@pytest.mark.parametrize(
    "option",
    ["hypothesis_column", "reference_column", "id_column", "group_column", "sheet", "delimiter"],
)
def test_an_option_without_effect_is_refused(write, option):
    with pytest.raises(InputError, match=f"{option.removesuffix('_column')} has no effect"):
        read(write("h.txt", "a\n"), write("r.txt", "x\n"), **{option: ";"})


def test_real_outputs(real_data):
    folder = real_data / "iu-xray"
    pairs = read(folder / "cvt2distilgpt2-outputs.csv", folder / "annotation.json")
    assert (len(pairs.samples), len(set(pairs.outputs))) == (590, 4)
