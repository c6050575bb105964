"""The baselines' packages, fetched beforehand for a machine without a network."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

# Only what differs from our own environment, so that both sides run on the same torch.
OLD_TRANSFORMERS = ("transformers==4.46.3", "huggingface-hub==0.26.5")


def fetch(folder: Path) -> None:
    """The wheels of transformers 4.46, and pycocoevalcap's CIDEr without its Java."""
    pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*pip, "-d", str(folder), *OLD_TRANSFORMERS], check=True)
    cider = find_spec("pycocoevalcap.cider.cider")
    assert cider and cider.origin
    shutil.copytree(Path(cider.origin).parent, folder / "pycocoevalcap/cider", dirs_exist_ok=True)
    print(f"Take {folder} to the GPU's machine.")


def missing(needs: Sequence[str], folder: Path) -> str:
    present = {
        "transformers 4.46": any(folder.glob("transformers-4.46*.whl")),
        "pycocoevalcap": (folder / "pycocoevalcap").exists() or find_spec("pycocoevalcap"),
    }
    return " and ".join(name for name in needs if not present[name])


def environment(folder: Path) -> dict[str, str]:
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))
    pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
    return os.environ | pip | {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1", "PYTHONPATH": path}
