import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import drg


@pytest.mark.parametrize(
    ("report", "labels"),
    [
        ("The lungs are clear.", {"No Finding": 1}),
        ("", {}),
        ("Mild scoliosis.", {}),
        (
            "No effusions or pneumothorax.",
            {"Pleural Effusion": 0, "Pneumothorax": 0, "No Finding": 1},
        ),
        ("no pneumothorax . small effusion .", {"Pneumothorax": 0, "Pleural Effusion": 1}),
        ("No pneumothorax, but a 1.5 cm nodule.", {"Pneumothorax": 0, "Lung Lesion": 1}),
        ("No change in the left effusion.", {"Pleural Effusion": 1}),
        ("The effusion has resolved.", {"Pleural Effusion": 0, "No Finding": 1}),
        ("A small pericardial effusion.", {"No Finding": 1}),
        ("Opacity may be atelectasis.", {"Lung Opacity": 1, "Atelectasis": -1}),
        ("Pneumonia cannot be excluded.", {"Pneumonia": -1}),
        ("Cannot exclude edema.", {"Edema": -1}),
        ("Atelectasis vs. pneumonia.", {"Atelectasis": -1, "Pneumonia": -1}),
        ("The heart is mildly enlarged.", {"Cardiomegaly": 1}),
        ("The heart is not enlarged.", {"Cardiomegaly": 0, "No Finding": 1}),
        ("Borderline heart size.", {"Cardiomegaly": -1}),
        ("Borderline cardiomegaly.", {"Cardiomegaly": -1}),
        ("Normal heart size, large hernia.", {"Cardiomegaly": 0}),
        ("Widened mediastinum.", {"Enlarged Cardiomediastinum": 1}),
        ("No displaced rib fractures.", {"Fracture": 0, "No Finding": 1}),
        ("No fracture on the left. Fractured right rib.", {"Fracture": 1}),
        ("PICC in place.", {"Support Devices": 1, "No Finding": 1}),
    ],
)
def test_a_report_gets_its_labels(report, labels):
    assert drg.label([report]).iloc[0].dropna().to_dict() == labels


def present(labels):
    return labels.abs().eq(1).to_numpy()


def test_f1_is_scikit_learns_over_summed_counts():
    references = ["Cardiomegaly and edema.", "Clear lungs.", "Possible effusion.", "Edema."]
    outputs = ["Cardiomegaly.", "Clear lungs.", "Effusion. A nodule.", "Clear lungs."]
    scores = drg.score(outputs, references, metrics=["findings"], meteor=False)
    true, found = (present(drg.label(texts)) for texts in (references, outputs))
    for kind in ("macro", "micro"):
        expected = f1_score(true, found, average=kind, zero_division=0)
        assert scores[f"findings_{kind}_f1"] == pytest.approx(expected)


def test_labels_keep_a_series_index():
    assert drg.label(pd.Series({"a": "Edema.", "b": ""})).loc["a", "Edema"] == 1


def test_agreement_with_chexbert_on_validation_reports(real_data):
    reports = json.loads((real_data / "iu-xray/annotation.json").read_text())["val"]
    theirs = pd.read_csv(real_data / "iu-xray/chexbert-labels.csv", index_col="id")
    true = present(theirs.loc[[report["id"] for report in reports]])[:, :13]
    found = present(drg.label([report["report"] for report in reports]))[:, :13]
    assert np.round(f1_score(true, found, average="micro"), 2) >= 0.85
