import hashlib
import os
from functools import partial

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from drg.data import images
from drg.data.images import files, inspection
from drg.errors import InputError

RAMP = np.tile(np.linspace(0, 255, 224).round().astype("u1"), (224, 1))


def grey(path):
    return images.pixels(images.inspect_all([path])[0])[..., 0].astype(int)


ENCODERS = {
    uid.JPEGLossless: partial(imagecodecs.jpeg8_encode, lossless=True, predictor=6),
    uid.JPEGLosslessSV1: partial(imagecodecs.jpeg8_encode, lossless=True, predictor=1),
    uid.JPEGExtended12Bit: partial(imagecodecs.jpeg8_encode, level=98, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLSNearLossless: partial(imagecodecs.jpegls_encode, level=2),
    uid.JPEG2000Lossless: partial(imagecodecs.jpeg2k_encode, codecformat="J2K", bitspersample=12),
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def save_dicom(path, values, photometric="MONOCHROME2", syntax=None, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    dataset.set_pixel_data(values.astype("u2"), photometric, 12)
    dataset.file_meta.TransferSyntaxUID = syntax or uid.ExplicitVRLittleEndian
    if syntax:
        dataset.add_new("PixelData", "OB", encapsulate([ENCODERS[syntax](values.astype("u2"))]))
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)


def lookup_table(bits, vr, data):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, bits])
    table.add_new("LUTData", vr, data)
    return [table]


WRITERS = {
    "grey.png": lambda path: Image.fromarray(RAMP).save(path),
    "rgba.png": lambda path: Image.fromarray(RAMP).convert("RGBA").save(path),
    "palette.png": lambda path: Image.fromarray(RAMP).convert("P").save(path),
    "16-bit.png": lambda path: Image.fromarray(RAMP.astype("u2") * 257).save(path),
    "12-bit.png": lambda path: Image.fromarray(RAMP.astype("u2") * 16).save(path),
    "large.jpg": lambda path: Image.fromarray(RAMP).resize((2240, 2240)).save(path, quality=95),
    "plain.dcm": lambda path: save_dicom(path, RAMP * 16.0),
    "inverted": lambda path: save_dicom(path, 4080 - RAMP * 16.0, "MONOCHROME1"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_pixels(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert np.abs(grey(tmp_path / name) - RAMP).max() <= 2


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_compressed_dicom_is_read(tmp_path, syntax):
    save_dicom(tmp_path / "a", RAMP * 16.0, syntax=syntax)
    assert np.abs(grey(tmp_path / "a") - RAMP).max() <= 1


STEPS = np.arange(4096) // 16
TAGS = {
    "empty slope": {"RescaleSlope": None, "RescaleIntercept": 0},
    "empty rescale": {"RescaleSlope": None, "RescaleIntercept": None},
    "slope 0": {"RescaleSlope": 0, "RescaleIntercept": 0},
    "width 0": {"WindowCenter": 0, "WindowWidth": 0},
    "widths 0": {"WindowCenter": [0, 9], "WindowWidth": [0, 0]},
    "empty window": {"WindowCenter": None, "WindowWidth": None},
    "empty function": {"WindowCenter": 2048, "WindowWidth": 4096, "VOILUTFunction": ""},
    "8-bit VOI": {"VOILUTSequence": lookup_table(8, "US", STEPS.tolist())},
    "8-bit VOI in words": {"VOILUTSequence": lookup_table(8, "OW", STEPS.astype("<u2").tobytes())},
    "8-bit VOI in bytes": {"VOILUTSequence": lookup_table(8, "OW", STEPS.astype("u1").tobytes())},
    "12-bit VOI": {"VOILUTSequence": lookup_table(12, "US", list(range(4096)))},
    "12-bit modality": {"ModalityLUTSequence": lookup_table(12, "US", list(range(4096)))},
}


@pytest.mark.parametrize("name", TAGS)
def test_a_ramp_stays_a_ramp_whatever_the_display_settings(tmp_path, name):
    save_dicom(tmp_path / "a", RAMP * 16.0, **TAGS[name])
    assert np.abs(grey(tmp_path / "a") - RAMP).max() <= 1


@pytest.mark.parametrize(("name", "plain"), [("12-bit VOI", True), ("8-bit VOI", False)])
def test_only_a_repaired_file_has_another_digest_than_that_of_its_bytes(tmp_path, name, plain):
    save_dicom(tmp_path / "a", RAMP * 16.0, **TAGS[name])
    (image,) = images.inspect_all([tmp_path / "a"])
    assert (image.digest == hashlib.sha256(image.path.read_bytes()).hexdigest()) == plain


def test_a_dicom_window_is_applied(tmp_path):
    save_dicom(tmp_path / "a", RAMP * 16.0, WindowCenter=2048, WindowWidth=2048)
    assert np.abs(grey(tmp_path / "a") - (2 * (RAMP - 64.0)).clip(0, 255)).max() <= 2


def test_bad_files_are_all_named(tmp_path, monkeypatch):
    WRITERS["large.jpg"](tmp_path / "large.jpg")
    WRITERS["grey.png"](tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:200])
    (tmp_path / "text.png").write_text("not found")
    monkeypatch.setattr(files, "MAX_PIXELS", 10**6)
    with pytest.raises(InputError) as caught:
        images.inspect_all(tmp_path / n for n in ("gone.png", "cut.png", "text.png", "large.jpg"))
    for fault in ("gone.png: No such", "cut.png cannot be", "text.png is not", "5,017,600 pixels"):
        assert fault in str(caught.value)


@pytest.mark.parametrize("report", ["Canary has a mass.", "Canary mass at rib 3/4", "Canary " * 99])
def test_a_report_given_as_a_path_is_not_quoted(tmp_path, report):
    with pytest.raises(InputError, match="does not look like a file's name") as caught:
        images.inspect_all([tmp_path / report])
    assert "Canary" not in str(caught.value)


def test_a_file_that_changed_is_not_passed_off_as_the_old_one(tmp_path):
    WRITERS["grey.png"](tmp_path / "a.png")
    (image,) = images.inspect_all([tmp_path / "a.png"])
    WRITERS["rgba.png"](tmp_path / "a.png")
    with pytest.raises(InputError, match="changed"):
        images.pixels(image)


def test_a_file_is_decoded_once_until_it_changes(tmp_path, monkeypatch, capsys):
    paths, decoded = [tmp_path / "a.png", tmp_path / "b.png"], []
    for path in paths:
        WRITERS["grey.png"](path)
        os.utime(path, (1, 1))
    monkeypatch.setattr(inspection, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(inspection, "read", lambda path: decoded.append(path) or files.read(path))
    first = images.inspect_all(paths)
    assert "2/2" in capsys.readouterr().err
    assert images.inspect_all(paths) == first
    assert sorted(decoded) == paths
    WRITERS["rgba.png"](paths[0])
    os.utime(paths[0], (1, 1))
    changed, same = images.inspect_all(paths)
    assert (changed != first[0], same, decoded[2:]) == (True, first[1], paths[:1])


def test_a_damaged_or_unwritable_cache_does_no_harm(tmp_path, monkeypatch):
    WRITERS["grey.png"](path := tmp_path / "a.png")
    os.utime(path, (1, 1))
    first = images.inspect_all([path])
    (shard,) = tmp_path.glob("cache/drgctl/*/*")
    shard.write_bytes(shard.read_bytes()[:-9])
    assert images.inspect_all([path]) == first
    monkeypatch.setenv("XDG_CACHE_HOME", str(path))
    assert images.inspect_all([path]) == first


def test_the_pool_keeps_to_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0}, raising=False)
    with images.thread_pool() as pool:
        assert pool._max_workers == 1
