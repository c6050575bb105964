import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import drg

HEART, MEDIASTINUM = "Cardiomegaly", "Enlarged Cardiomediastinum"
EFFUSION, DEVICES = "Pleural Effusion", "Support Devices"
NORMAL = {"No Finding": 1}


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
        ("Heart size is top normal.", NORMAL | {HEART: 0}),
        ("The lungs are clear of edema.", NORMAL | {"Edema": 0}),
        ("Heart is enlarged and the mediastinum is normal.", {HEART: 1, MEDIASTINUM: 0}),
        ("A calcified right lower lobe nodule.", {}),
        ("A non-calcified nodule.", {"Lung Lesion": 1}),
        ("Left effusion is again seen.", {EFFUSION: 1}),
        ("The effusion has nearly resolved.", {EFFUSION: 1}),
        ("Effusion resolved.", {EFFUSION: 0, "No Finding": 1}),
        ("Pneumothorax is no longer seen and edema persists.", {"Pneumothorax": 0, "Edema": 1}),
        ("Edema is unchanged and the effusion has resolved.", {"Edema": 1, EFFUSION: 0}),
        ("A nodule, not seen on the prior study.", {"Lung Lesion": 1}),
        ("No pneumothorax, small left effusion.", {"Pneumothorax": 0, EFFUSION: 1}),
        ("No edema, large effusion or mass.", NORMAL | {"Edema": 0, EFFUSION: 0, "Lung Lesion": 0}),
        ("No opacity compatible with pneumonia.", NORMAL | {"Lung Opacity": 0, "Pneumonia": 0}),
        ("Removal of the chest tube with a new pneumothorax.", {DEVICES: 0, "Pneumothorax": 1}),
        ("No pneumothorax after placement of a PICC.", NORMAL | {"Pneumothorax": 0, DEVICES: 1}),
        ("The ETT has been removed.", NORMAL | {DEVICES: 0}),
        ("The NG tube has been withdrawn by 2 cm.", NORMAL | {DEVICES: 1}),
        ("Pleural and pericardial effusions.", {EFFUSION: 1}),
        ("If there is concern for a fracture, obtain a rib series.", NORMAL),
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
