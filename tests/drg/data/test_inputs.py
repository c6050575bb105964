import json

import pytest
from PIL import Image

from drg.data import FileOptions, read_inputs
from drg.data.samples import BOTH, IMAGES
from drg.errors import InputError

HISTORY = {"grid": {"source": "history", "id": "case"}}
NOTED = {"grid": {"format": "gaiic", "source": ["description", "note"]}}


def read(path, **settings):
    return read_inputs(path, FileOptions(), **settings)


@pytest.mark.parametrize(
    ("name", "text", "settings", "expected"),
    [
        ("in.txt", "\ufeffb, c\r\na\r\n\r\n", {}, {"1": "b, c", "2": "a"}),
        (
            "in.txt",
            "Findings; all clear.\na\tb\nc\n",
            {},
            {"1": "Findings; all clear.", "2": "a\tb", "3": "c"},
        ),
        ("in.txt", "id\tfindings\n9\tb\n", {}, {"9": "b"}),
        ("in.txt", "id,findings\n9,b\n", {}, {"9": "b"}),
        ("in.txt", "findings\nb, c\n", {}, {"1": "b, c"}),
        ("in.txt", '{"id": 9, "findings": "b"}\n', {}, {"9": "b"}),
        ("in.txt", "5,22 12\n0,14\n1,9\n", {}, {"5": "22 12", "0": "14", "1": "9"}),
        ("in.txt", "b\n", HISTORY, {"1": "b"}),
        ("in.csv", "ID,Findings\n9,b\n007,a\n", {}, {"9": "b", "007": "a"}),
        ("in.csv", "key,text\n9,b\n", {"id_column": "key", "source_columns": ["text"]}, {"9": "b"}),
        ("in.csv", "id,case,findings,history\n1,A,b,c\n", HISTORY, {"A": "c"}),
        ("in.csv", "sample_id,source\nA,c\n", HISTORY, {"A": "c"}),
        ("in.csv", "study_id,patient,findings\n5,,a\n5,p,b\n", {}, {"1": "a", "2": "b"}),
        ("in.csv", "5,22 12\n0,14\n", {}, {"5": "22 12", "0": "14"}),
        ("in.csv", "5,22 12,,7\n", NOTED, {"5": "22 12 0 7"}),
        ("in.csv", "note,id,description\n7,5,22 12\n", NOTED, {"5": "22 12 0 7"}),
        ("in.csv", "xu,main,label\n5,22 12,9\n", {"grid": {"format": "gaiic"}}, {"5": "22 12"}),
        (
            "in.json",
            '{"A": {"section_findings": "b"}}',
            {"grid": {"source": "findings"}},
            {"A": "b"},
        ),
        ("in.json", '["b", "a"]', {}, {"1": "b", "2": "a"}),
    ],
)
def test_inputs_keep_their_ids_and_order(write, name, text, settings, expected):
    samples = read(write(name, text), **settings).samples
    assert [(sample.id, sample.source) for sample in samples] == list(expected.items())


@pytest.mark.parametrize(
    ("name", "text", "settings", "message"),
    [
        ("in.txt", "SECRET\n\nb\n", {}, "line 2 has no input"),
        ("in.txt", "A1\tSECRET\nA2\tb\n", {}, "must be the header"),
        ("in.txt", "SECRET\n", {"source_columns": ["body"]}, "source has no effect"),
        ("in.txt", "SECRET\n", {"id_column": "key"}, "id has no effect"),
        ("in.txt", "SECRET is clear.\n", {"reads": IMAGES}, "line 1 is no file's name"),
        (
            "in.csv",
            "id,findings\n1,SECRET\n",
            HISTORY,
            "lacks history, .* choose from id, findings",
        ),
    ],
)
def test_inputs_that_are_refused(write, name, text, settings, message):
    with pytest.raises(InputError, match=message) as caught:
        read(write(name, text), **settings)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.txt", "images/a.png\timages/b.png\n"),
        ("in.txt", 'id\timage\n1\t"a.png\nb.png"\n'),
        ("in.csv", 'image\n"a.png\nb.png"\n'),
        ("in.json", json.dumps({"test": [{"id": 1, "image_path": ["a.png", "b.png"]}]})),
        (
            "in.json",
            json.dumps({"1": {"image_path": ["b.png", "a.png"], "key_image_path": "a.png"}}),
        ),
    ],
)
def test_image_inputs(write, tmp_path, name, text):
    (tmp_path / "images").mkdir()
    for file in ("a.png", "b.png"):
        Image.linear_gradient("L").save(tmp_path / "images" / file)
    (study,) = read(write(name, text), reads=IMAGES).samples
    assert [image.path.name for image in study.images] == ["a.png", "b.png"]


def test_the_competitions_unlabelled_file(real_data):
    assert len(read(real_data / "gaiic" / "unlabelled.csv").samples) == 3000


def test_images_with_text(write, tmp_path):
    Image.linear_gradient("L").save(tmp_path / "a.png")
    table = write("in.csv", "image,history\na.png,Cough.\na.png,\n")
    samples = read(table, reads=BOTH, grid={"source": ["history"]}).samples
    assert [(s.source, s.images[0].path.name) for s in samples] == [
        ("Cough.", "a.png"),
        ("", "a.png"),
    ]
    with pytest.raises(InputError, match=r"reads images and text, so .* must be a table"):
        read(write("in.txt", "a.png\n"), reads=BOTH)
