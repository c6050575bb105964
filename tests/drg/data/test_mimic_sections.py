import pytest

from drg.data.formats.mimic_sections import sections

HEADERS = {
    "indication": ["REASON FOR EXAM", "REASON FOR EXAMINATION", "CLINICAL INDICATION"],
    "history": ["CLINICAL HISTORY", "CLINICAL INFORMATION", "PATIENT HISTORY", "PFI"],
    "examination": ["EXAM", "TYPE OF EXAMINATION"],
    "comparison": ["REFERENCE EXAM", "COMPARISONS", "COMPARISON FILM", "COMPARISON CHEST"],
    "impression": ["CONCLUSION", "FINDINGS AND IMPRESSION", "FINDINGS/IMPRESSION", "IMPRESSON"],
    "findings": [
        "PA AND LATERAL VIEWS OF THE CHEST",
        "CHEST, TWO VIEWS",
        "SINGLE PORTABLE RADIOGRAPH",
        "FRONTAL SEMI-UPRIGHT",
        "LEFT RIBS",
        "  FINDINGS",
        "FINDNGS",
    ],
    None: ["NOTIFICATION", "WET READ", "RECOMMENDATION(S)", "ADDENDUM TO CHEST FILM"],
}


@pytest.mark.parametrize(
    ("header", "name"), [(header, name) for name in HEADERS for header in HEADERS[name]]
)
def test_headers_name_the_official_sections(header, name):
    found = sections(f"   FINAL REPORT\n {header}:  Seen at\n 10:30.\n")
    assert found == ({name: "Seen at 10:30."} if name else {})


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (" IMPRESSION: a\n IMPRESSION: b\n IMPRESSION: \n", {"impression": "b"}),
        (" CHEST, PA:\n \n HISTORY: a\n \n AP VIEW: b", {"history": "a", "findings": "b"}),
        (" FINDINGS: a\n \n b\n NOTIFICATION: c", {"findings": "a b"}),
        (" FINDINGS:\n HEART: a", {"findings": "HEART: a"}),
        (" COMPARISON: a\n   \n b\n \n c", {"comparison": "a", "last_paragraph": "b c"}),
        (" Title\n \n No headers.", {"last_paragraph": "No headers."}),
        (" No headers.", {}),
    ],
)
def test_repeated_empty_and_missing_sections(report, expected):
    assert sections(report) == expected
