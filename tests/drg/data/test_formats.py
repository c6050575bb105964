import gzip
import io
import json
import re
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from PIL import Image

from drg.data import Sample, files
from drg.data.formats import openi
from drg.data.images import inspect_all
from drg.errors import InputError
from tests.drg.data.files import by_id, loaded, write_csv


def picture(path, shade=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.linear_gradient("L").resize((8 + shade, 8)).save(path)


def views(sample):
    return [image.path.name for image in sample.images]


def test_synthetic_reports_are_varied_and_always_the_same(tmp_path):
    data = loaded(tmp_path, format="synthetic")
    assert data == loaded(tmp_path, format="synthetic")
    assert len({sample.target for sample in data.test}) > 100
    assert all(sample.id.startswith("synthetic-") for sample in data.test)


@pytest.mark.parametrize("header", [[], [["xu", "main", "label"]]])
def test_gaiic_with_or_without_a_header_and_notes(tmp_path, header):
    rows = [["0", "14  108 ", "50 107", "417"], ["1", "22", "23"], ["2", "9", "10", ""]]
    write_csv(tmp_path / "t.csv", header + rows)
    samples = by_id(loaded(tmp_path, format="gaiic", path="t.csv"))
    assert (len(samples), samples["0"]) == (3, Sample("0", "14 108", "50 107"))
    noted = by_id(loaded(tmp_path, format="gaiic", path="t.csv", source=["description", "Note"]))
    assert [noted[key].source for key in "012"] == ["14 108 0 417", "22 0", "9 0"]
    with pytest.raises(InputError, match=r"data\.source cannot be notes"):
        loaded(tmp_path, format="gaiic", path="t.csv", source="notes")


@pytest.mark.parametrize("row", [["Title", "", ""], ["5", "clear lungs", "10"], ["5", "11 12"]])
def test_other_rows_are_not_gaiic(tmp_path, row):
    write_csv(tmp_path / "t.csv", [["0", "9", "10"], row])
    with pytest.raises(InputError, match="line 2 is not a GAIIC row"):
        loaded(tmp_path, format="gaiic", path="t.csv")


def archive(path):
    with tarfile.open(path, "w:gz") as packed:
        for n in range(1, 6):
            report = f"""<eCitation><uId id="CXR{n}"/>
                <AbstractText Label="FINDINGS">{f"Seen &amp; {n}." if n < 5 else ""}</AbstractText>
                <AbstractText Label="IMPRESSION">Said {n}.</AbstractText>
                <parentImage id="CXR{n}_IM-000{n}-1001"/></eCitation>""".encode()
            member = tarfile.TarInfo(f"ecgen-radiology/{n}.xml")
            member.size = len(report)
            packed.addfile(member, io.BytesIO(report))


def test_openi(tmp_path):
    archive(tmp_path / "reports.tgz")
    data = loaded(tmp_path, format="openi", path="reports.tgz")
    assert by_id(data)["CXR2"] == Sample("CXR2", "Seen & 2.", "Said 2.")
    assert data.left_out == {"no source": 1}
    with pytest.raises(InputError, match=r"data\.target cannot be findings, which is the source"):
        loaded(tmp_path, format="openi", path="reports.tgz", target="findings")


@pytest.mark.parametrize("name", ["CXR{0}_IM-000{0}-1001.png", "{0}_IM-000{0}-1001.dcm.png"])
def test_openi_with_either_edition_of_its_images(tmp_path, name):
    archive(tmp_path / "reports.tgz")
    for n in range(1, 6):
        picture(tmp_path / "png" / name.format(n))
    both = ["impression", "findings"]
    data = loaded(tmp_path, format="openi", path="reports.tgz", images="png", target=both)
    sample = by_id(data)["CXR2"]
    assert (sample.source, sample.target) == ("", "Said 2. Seen & 2.")
    assert views(sample) == [name.format(2)]


def test_an_archive_is_limited_in_size(tmp_path, monkeypatch):
    archive(tmp_path / "reports.tgz")
    monkeypatch.setattr(files, "MAX_BYTES", 2000)
    with pytest.raises(InputError, match="holds over"):
        loaded(tmp_path, format="openi", path="reports.tgz")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a loopback server offers in place of Open-i's."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(openi, "URL", f"http://127.0.0.1:{server.server_port}/served.tgz")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield tmp_path / "served.tgz"
        server.shutdown()


def test_openi_is_downloaded_once(tmp_path, served):
    archive(served)
    data = loaded(tmp_path, format="openi")
    served.unlink()
    assert loaded(tmp_path, format="openi") == data
    assert len(by_id(data)) == 4


@pytest.mark.parametrize("fault", ["absent", "a web page", "cut short"])
def test_a_failed_download_is_not_kept(tmp_path, served, fault):
    if fault != "absent":
        archive(served)
        served.write_bytes(served.read_bytes()[:-40] if fault == "cut short" else b"<html>")
    with pytest.raises(InputError, match=r"data\.path is not set, and downloading .* failed"):
        loaded(tmp_path, format="openi")
    assert not any((tmp_path / "cache" / "drgctl").iterdir())


def test_iu_xray_puts_the_frontal_view_first(tmp_path):
    reports = [[n, f"Seen {n}.", f"Said {n}."] for n in range(4)]
    write_csv(tmp_path / "indiana_reports.csv", [["uid", "findings", "impression"], *reports])
    sides = [[n, f"{n}{side}.png", side] for n in range(3) for side in ("Lateral", "Frontal")]
    write_csv(tmp_path / "indiana_projections.csv", [["uid", "filename", "projection"], *sides])
    for _, name, _ in sides:
        picture(tmp_path / "images" / name)
    data = loaded(tmp_path, format="iu-xray", path=".", images="images")
    assert views(by_id(data)["1"]) == ["1Frontal.png", "1Lateral.png"]
    assert (by_id(data)["1"].target, data.left_out) == ("Seen 1.", {"no image": 1})
    text = loaded(tmp_path, format="iu-xray", path="indiana_reports.csv")
    assert by_id(text)["3"] == Sample("3", "Seen 3.", "Said 3.")


def annotate(folder, **patients):
    content = {}
    for split, patient in patients.items():
        picture(folder / "images" / split / "0.png")
        entry = {"id": split, "report": "Clear.", "image_path": [f"{split}/0.png"]}
        content[split] = [entry | {"subject_id": patient}]
    (folder / "annotation.json").write_text(json.dumps(content))


def test_r2gen_keeps_its_split(tmp_path):
    annotate(tmp_path, train=1, val=2, test=3)
    data = loaded(tmp_path, format="r2gen", path="annotation.json")
    assert [(s.id, s.group, views(s)) for s in data.test] == [("test", "3", ["0.png"])]
    assert (data.has_images, data.has_sources, data.seen(data.test)) == (True, False, [True])
    picture(tmp_path / "images" / "train" / "0.png", shade=1)
    assert loaded(tmp_path, format="r2gen", path=".").digests["train"] != data.digests["train"]


def test_r2gen_takes_text_from_its_entries_or_from_open_i(tmp_path):
    annotate(tmp_path, train=1, test=3)
    read = partial(loaded, tmp_path, format="r2gen", path=".")
    assert read(source="subject_id").test[0].source == "3"
    with pytest.raises(InputError, match=r"put Open-i's NLMCXR_reports\.tgz in"):
        read(source="impression")
    archive(tmp_path / "NLMCXR_reports.tgz")
    with pytest.raises(InputError, match="lacks impression, and its id is not in"):
        read(source="impression")
    file = tmp_path / "annotation.json"
    file.write_text(re.sub(r'"id": "(.)(.)\w+"', r'"id": "CXR2_IM-\2"', file.read_text()))
    data = read(source=["indication", "impression", "subject_id"])
    assert (data.test[0].source, views(data.test[0])) == ("Said 2. 3", ["0.png"])
    for target in ("report", "Findings"):
        with pytest.raises(InputError, match="which is the target"):
            read(source=target)


def test_text_beside_images_may_be_empty_and_leaves_the_split_alone(tmp_path):
    rows = [[n, f"{n}.png", "Cough." if n % 2 else "", f"Seen {n}."] for n in range(20)]
    write_csv(tmp_path / "t.csv", [["id", "image", "history", "findings"], *rows])
    for n in range(20):
        picture(tmp_path / f"{n}.png", shade=n)
    alone = loaded(tmp_path, path="t.csv", images=".")
    both = loaded(tmp_path, path="t.csv", images=".", source="history")
    assert [s.id for s in both.test] == [s.id for s in alone.test]
    assert [by_id(both)[key].source for key in "01"] == ["", "Cough."]
    assert (both.has_sources, alone.has_sources, any(both.seen(both.test))) == (True, False, False)
    with pytest.raises(InputError, match=r"data\.target is also the source"):
        loaded(tmp_path, path="t.csv", images=".", source="findings")


def test_r2gen_may_not_share_a_patient(tmp_path):
    annotate(tmp_path, train=1, test=1)
    with pytest.raises(InputError, match="one patient is in two splits"):
        loaded(tmp_path, format="r2gen", path=".")


@pytest.mark.parametrize(("wrong", "right"), [("validation", "val"), ("testing", "test")])
def test_r2gen_names_a_misnamed_split(tmp_path, wrong, right):
    patients = {wrong if split == right else split: split for split in ("train", "val", "test")}
    annotate(tmp_path, **patients)
    with pytest.raises(InputError, match=f"lacks the list {right}; it has {', '.join(patients)}"):
        loaded(tmp_path, format="r2gen", path=".")


@pytest.mark.parametrize(
    "cell", ["SECRET is clear.", "SECRET 3/4", "SECRET", "SECRET. " * 99, "肺5mm"]
)
def test_a_report_in_place_of_an_image_is_never_shown(tmp_path, cell):
    write_csv(tmp_path / "t.csv", [["note", "report"], *([cell, f"No {n}."] for n in range(5))])
    (tmp_path / "annotation.json").write_text(
        json.dumps({s: [{"id": s, "report": "a", "image_path": [cell]}] for s in ("train", "test")})
    )
    for settings in ({"path": "t.csv", "image": "note"}, {"format": "r2gen", "path": "."}):
        for missing, problem in (("refuse", "no file's name"), ("skip", "an image is missing")):
            with pytest.raises(InputError, match=problem) as caught:
                loaded(tmp_path, missing_images=missing, **settings)
            assert cell[:4] not in str(caught.value)
    with pytest.raises(InputError, match="file's name") as caught:
        inspect_all([tmp_path / cell])
    assert cell[:4] not in str(caught.value)


def test_parallel_text(tmp_path):
    def write(name, *lines):
        (tmp_path / name).write_text("".join(f"{line}\r\n" for line in lines), newline="")

    read = partial(loaded, tmp_path, format="parallel", source="seen.tok", target="said.tok")
    write("seen.tok", "a, b", "", "c", "d", "")
    write("said.tok", "A", "B", "C", "D")
    assert (by_id(read())["3"], read().left_out) == (Sample("3", "c", "C"), {"no source": 1})
    write("test.seen.tok", "e")
    write("test.said.tok", "E")
    assert read(train=".", test="test").test == (Sample("1", "e", "E"),)
    write("said.tok", "A", "B", "C")
    with pytest.raises(InputError, match=r"seen\.tok has 5 lines and .*said\.tok has 3"):
        read()
    with pytest.raises(InputError, match=r"data\.target is also the source"):
        read(target="seen.tok")
    with pytest.raises(InputError, match=r"data\.source is missing; name both files"):
        read(source=None)


FOLDERS = """
import drg

class Folders(drg.Format, name="folders"):
    heading: str = "IMPRESSION:"

    def read(self, path):
        for file in sorted(path.glob("*.txt")):
            seen, _, said = file.read_text().partition(self.heading)
            yield drg.Row(id=file.stem, source=seen, target=said, group=int(file.stem) // 2)
"""


def test_a_plugins_format_is_named_by_its_samples_alone(tmp_path, plugin):
    for n in range(10):
        (tmp_path / f"{n}.txt").write_text(f"Seen {n}. IMPRESSION: Said {n}.\n")
    plugin(FOLDERS)
    data = loaded(tmp_path, format="folders", path=".")
    assert by_id(data)["3"] == Sample("3", "Seen 3.", "Said 3.", "1")
    assert by_id(loaded(tmp_path, format="folders", path=".", heading="Said"))["3"].target == "3."
    plugin(FOLDERS.replace("seen", "findings"))
    assert loaded(tmp_path, format="folders", path=".").digests == data.digests
    with pytest.raises(InputError, match=r"data\.heading has no effect"):
        loaded(tmp_path, format="synthetic", heading="x")


def test_a_studys_views_stay_in_one_split(tmp_path):
    rows = [[n // 2, f"view{n}.png", f"Report {n // 2}."] for n in range(20)]
    write_csv(tmp_path / "t.csv", [["study_id", "image", "report"], *rows])
    for n in range(20):
        picture(tmp_path / f"view{n}.png", shade=n)
    data = loaded(tmp_path, path="t.csv", images=".")
    assert not {sample.target for sample in data.test} & {sample.target for sample in data.train}
    assert "Each study in study_id stays in one split" in data.describe()


def test_a_table_of_images_names_the_missing_and_the_broken(tmp_path):
    rows = [[n, f"f\\{n}.png", f"{n}.jpg" if n else "", "Clear."] for n in range(5)]
    write_csv(tmp_path / "t.csv", [["id", "frontal", "lateral", "report"], *rows])
    for n in range(5):
        picture(tmp_path / "f" / f"{n}.png")
        picture(tmp_path / f"{n}.jpg")
    read = partial(loaded, tmp_path, path="t.csv", image=["frontal", "lateral"])
    assert [views(by_id(read())[n]) for n in "01"] == [["0.png"], ["1.png", "1.jpg"]]
    (tmp_path / "2.jpg").unlink()
    with pytest.raises(InputError, match=r"2\.jpg"):
        read()
    assert read(missing_images="skip").left_out == {"an image is missing": 1}
    (tmp_path / "3.jpg").write_text("broken")
    with pytest.raises(InputError, match=r"3\.jpg"):
        read(missing_images="skip")


REPORT = """                                 FINAL REPORT
 EXAMINATION:  CHEST (PA AND LAT)
 \n INDICATION:  ___ with cough
 \n FINDINGS: \n \n The lungs are
 clear.  No effusion.
 \n IMPRESSION: \n \n No acute process.
"""


def test_mimic(tmp_path):
    split = [["dicom_id", "study_id", "subject_id", "split"]]
    metadata = [["dicom_id", "ViewPosition"]]
    for n, name in enumerate(["train", "validate", "test"]):
        study = tmp_path / "files" / "p10" / f"p1000000{n}" / f"s5000000{n}"
        for view in ("LATERAL", "PA"):
            picture(study / f"{view}{n}.jpg")
            split.append([f"{view}{n}", f"5000000{n}", f"1000000{n}", name])
            metadata.append([f"{view}{n}", view])
        study.with_suffix(".txt").write_text(REPORT)
    with pytest.raises(InputError, match=r"lacks mimic-cxr-2\.0\.0-split\.csv\.gz"):
        loaded(tmp_path, format="mimic", path=".")
    for kind, rows in (("split", split), ("metadata", metadata)):
        path = tmp_path / f"mimic-cxr-2.0.0-{kind}.csv.gz"
        path.write_bytes(gzip.compress(write_csv(path, rows).read_bytes()))
    findings = "The lungs are clear. No effusion."
    text = loaded(tmp_path, format="mimic", path=".")
    assert text.val == (Sample("50000001", findings, "No acute process.", "10000001"),)
    (study,) = loaded(tmp_path, format="mimic", path=".", images=".").test
    assert (study.source, study.target, views(study)) == ("", findings, ["PA2.jpg", "LATERAL2.jpg"])


def test_real_data_sets(real_data):
    gaiic = {split: f"gaiic/{split}.csv" for split in ("train", "val", "test")}
    data = loaded(real_data, format="gaiic", **gaiic)
    assert (len(data.train), len(data.val), len(data.test)) == (12_456, 1000, 2000)
    assert len(by_id(loaded(real_data, format="gaiic", path="gaiic/authors-sample.csv"))) == 96
    data = loaded(real_data, format="openi", path="iu-xray/NLMCXR_reports.tgz")
    assert (len(by_id(data)), sum(data.left_out.values())) == (3419, 3955 - 3419)
    data = loaded(real_data, format="r2gen", path="iu-xray", limit={"train": 1, "val": 1})
    assert len(data.test) == 590
