import shutil

import pytest

from drg.metrics.meteor import Meteor


@pytest.fixture(scope="package")
def meteor():
    """The Java process that `score` shares, so that these tests start only one."""
    if not shutil.which("java"):
        pytest.skip("needs Java")
    with Meteor.aligner() as process:
        yield process
