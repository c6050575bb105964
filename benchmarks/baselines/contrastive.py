"""The contrastive search of transformers 4.46, in an environment of its own."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench
from benchmarks.gpu.offline import OLD_TRANSFORMERS
from benchmarks.measure import Timing
from drg.models.text.model import TextModel

# On import, 4.46 asks for a tokenizers that has no build for today's Python. It is given token ids.
_PROGRAM = """
import sys, unittest.mock
sys.modules["transformers.dependency_versions_check"] = unittest.mock.Mock()
from benchmarks.baselines.generate import main
main()
"""


def old_contrastive(
    bench: Bench, model: TextModel, sizes: Sequence[int], **job: Any
) -> tuple[Timing, int]:
    """Its timing at the best of `sizes`, and that size. `job` is prompts, steps, end, precision."""
    packages = bench.folder / "transformers-4.46"
    if not packages.exists():
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", packages]
        subprocess.run([*map(str, install), *OLD_TRANSFORMERS], check=True, stdout=sys.stderr)
    path = os.pathsep.join([str(packages), str(Path(__file__).parents[2])])
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder))
        job |= {"folder": folder, "sizes": sizes, "repeats": bench.repeats}
        answer = subprocess.run(
            [sys.executable, "-c", _PROGRAM],
            input=json.dumps(job | {"device": str(bench.device)}).encode(),
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": path, "TRANSFORMERS_VERBOSITY": "error"},
            check=True,
        )
    found = json.loads(answer.stdout)
    return Timing(**found["timing"]), found["size"]
