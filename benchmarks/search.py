"""A search against the exhaustive grid that it stands in for, on a part of the GAIIC data.

    python -m benchmarks.search DATA FOLDER

It counts epochs, so busy cores do not matter. FOLDER gets a store for each of the two, which keeps
the search from reusing the grid's models. A second run goes on from them.
"""

import argparse
from pathlib import Path
from typing import Any

import drgctl
from orchestrator.output import print_records

EPOCHS = 9
RATES = [3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1]
TRIALS = 24  # which spend about a third of the grid's epochs


def measure(data: Path, folder: Path) -> list[dict[str, Any]]:
    files = {split: data / "gaiic" / f"{split}.csv" for split in ("train", "val", "test")}
    train = {"epochs": EPOCHS, "lr": RATES, "optimizer": ["adamw", "muon"], "precision": "float32"}
    grid = {
        "data": {"format": "gaiic", **files, "limit": {"train": 1500, "val": 500, "test": 20}},
        "model": {"layers": 1, "width": 64, "heads": 2, "dropout": [0, 0.2]},
        "train": train,
        "score": {"meteor": False},
    }
    search = grid | {
        "train": train | {"lr": {"log_uniform": [RATES[0], RATES[-1]]}},
        "search": {"trials": TRIALS},
    }
    rows = []
    for name, sections in (("search", search), ("grid", grid)):
        db = folder / f"{name}.db"
        drgctl.sweep(sections, db=db, dashboard=False)
        board = drgctl.leaderboard(split="val", db=db).dropna(subset="model_id")
        trials, epochs = len(board), len(board) * EPOCHS
        if name == "search":
            trials, epochs = TRIALS, int(drgctl.search(db=db)["epochs_run"].sum())
        best = float(board["cider"].max())
        rows.append({"run": name, "trials": trials, "epochs": epochs, "best_val_cider": best})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    print_records(measure(arguments.data.resolve(), arguments.folder), "table")


if __name__ == "__main__":
    main()
