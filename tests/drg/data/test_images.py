import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import DigitalXRayImageStorageForPresentation, ExplicitVRLittleEndian

from drg.data import images
from drg.errors import InputError

RAMP = np.tile(np.linspace(0, 255, 224).round().astype("u1"), (224, 1))


def grey(path):
    return images.pixels(images.inspect_all([path])[0])[..., 0].astype(int)


def save_dicom(path, values, photometric="MONOCHROME2", **tags):
    study = Dataset()
    study.file_meta = FileMetaDataset()
    study.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    study.SOPClassUID = DigitalXRayImageStorageForPresentation
    study.set_pixel_data(values.astype("u2"), photometric, 12)
    study.update(tags)
    study.save_as(path, enforce_file_format=True)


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


def test_a_dicom_window_is_applied(tmp_path):
    save_dicom(tmp_path / "a", RAMP * 16.0, WindowCenter=2048, WindowWidth=2048)
    assert np.abs(grey(tmp_path / "a") - (2 * (RAMP - 64.0)).clip(0, 255)).max() <= 2


def test_bad_files_are_all_named(tmp_path, monkeypatch):
    WRITERS["large.jpg"](tmp_path / "large.jpg")
    WRITERS["grey.png"](tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:200])
    (tmp_path / "text.png").write_text("not found")
    monkeypatch.setattr(images, "MAX_PIXELS", 10**6)
    with pytest.raises(InputError) as caught:
        images.inspect_all(tmp_path / n for n in ("gone.png", "cut.png", "text.png", "large.jpg"))
    for fault in ("gone.png: No such", "cut.png cannot be", "text.png is not", "5,017,600 pixels"):
        assert fault in str(caught.value)


def test_a_file_that_changed_is_not_passed_off_as_the_old_one(tmp_path):
    WRITERS["grey.png"](tmp_path / "a.png")
    (image,) = images.inspect_all([tmp_path / "a.png"])
    WRITERS["rgba.png"](tmp_path / "a.png")
    with pytest.raises(InputError, match="changed"):
        images.pixels(image)
