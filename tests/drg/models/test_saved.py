"""A saved checkpoint of every format and family must still load and write its reports.

When a release changes the format, save one more: python -m tests.drg.models.test_saved
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import drg
from drg.checkpoint import FORMAT
from drg.data import Image, Sample
from drg.decoding import Greedy
from drg.models.families import Family
from drg.models.features import FeatureCache
from drg.models.features.preprocessing import Preprocessing
from drg.settings import Recipe
from drg.training.run import train

# A pretrained model is saved as those from scratch are.
FAMILIES = Family.registered().keys() - {"pretrained", "vlm", "retrieval"}
SAVED = Path(__file__).with_name("saved")
TARGETS = ["7 8 9", "10 7", "11"]
SAMPLES = [
    Sample(str(i), str(i), t, images=(Image(Path(), str(i)),)) for i, t in enumerate(TARGETS)
]


class OneHot(FeatureCache):
    """Stands in for a backbone, which a checkpoint does not hold."""

    def batch(self, studies, views):
        return np.eye(3, dtype=np.float16)[[[int(digests[0])] * 2 for digests in studies]]


FEATURES = OneHot(Path(), "none", "none", preprocessing=Preprocessing())


def test_this_format_is_saved():
    assert all((SAVED / f"{FORMAT}-{family}.tar.xz").is_file() for family in FAMILIES)


@pytest.mark.parametrize("saved", sorted(SAVED.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_saved_checkpoint_writes_its_reports(saved, tmp_path):
    shutil.unpack_archive(saved, tmp_path, filter="data")
    assert drg.load(tmp_path).run(SAMPLES, Greedy(), FEATURES).outputs == TARGETS


if __name__ == "__main__":
    for name in FAMILIES:
        sizes = {
            "layers": 1,
            "width": 8,
            "heads": 2,
            "max_source_tokens": 4,
            "max_target_tokens": 4,
        }
        model = {"family": name, "revision": "none", "dropout": 0, **sizes}
        with tempfile.TemporaryDirectory() as folder:
            train(
                Recipe.build(model, {"epochs": 200, "lr": 2e-2}), SAMPLES, folder, features=FEATURES
            )
            shutil.make_archive(SAVED / f"{FORMAT}-{name}", "xztar", folder)
