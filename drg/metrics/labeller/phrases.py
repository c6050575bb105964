"""What the labeller looks for. Each is a regular expression whose words match any inflection.

`~` stands for up to six other words.
"""

MENTIONS = {
    "Lung Opacity": (
        "(?<!nodular )opacity|opacification|infiltrate|(?<!pleural )scar"
        "|(airspace|air space) (disease|process)|(interstitial|lung|reticular) markings"
        "|interstitial (pattern|lung|abnormality)|reticular pattern|reticulation"
    ),
    "Lung Lesion": (
        "mass|nodule|nodular (density|opacity)|masslike|tumor|neoplasm|carcinoma|metastasis"
        "|metastases|cavitary lesion|(lung|pulmonary) lesion"
    ),
    "Edema": (
        "edema|oedema|heart failure|chf|congestion|vascular prominence|fluid overload"
        "|volume overload"
    ),
    "Consolidation": "consolidation",
    "Pneumonia": "pneumonia|bronchopneumonia|infection|infectious",
    "Atelectasis": "atelectasis|atelectases|atelectatic|collapse",
    "Pneumothorax": "pneumothorax|pneumothoraces|hydropneumothorax|pleural air",
    "Pleural Effusion": "effusion|pleural fluid|hydropneumothorax|hemothorax",
    "Pleural Other": (
        "(pleural|pleuroparenchymal|pleural parenchymal) (thickening|scar)|fibrosis|fibrothorax"
    ),
    "Fracture": "fracture",
    "Support Devices": (
        "pacemaker|pacer|defibrillator|icd|catheter|picc|tube|port|mediport|drain|device"
        "|(central|venous|midline|subclavian|jugular|ij|arterial) line|tracheostomy|hardware"
        "|stimulator|pump|tip ~(svc|cava|cavoatrial|caval|atrium)"
    ),
}

# Abnormalities without a label of their own. As in CheXpert, they rule out No Finding.
OTHER = (
    "degenerative|scoliosis|dextroscoliosis|levoscoliosis|kyphosis|osteopenia|osteoporosis"
    "|deformity|hernia|emphysema|granuloma|calcification|tortuous|tortuosity|atherosclerosis"
    "|atherosclerotic|aneurysm|blunted|elevated|adenopathy|lymphadenopathy|bronchiectasis|copd"
    "|pneumoperitoneum|pneumomediastinum|aspiration|density|hyperinflation"
    "|calcified|granulomatous|osteophyte|curvature|eventration|emphysematous|spondylosis"
)

# These name the words of a finding, but mean something else.
LOOK_ALIKES = (
    "pericardial effusion|joint effusion|mass effect|soft tissue (density|edema|mass)"
    "|(bone|bony|osseous|mineral) density"
    "|(vertebral|body) collapse"
)

# For these two, the report names a structure and then says how large it is.
STRUCTURES = {
    "Enlarged Cardiomediastinum": "mediastinum|mediastinal|cardiomediastinal|cardiomediastinum",
    "Cardiomegaly": "cardiomegaly|heart|cardiac",
}
NOT_STRUCTURES = (
    "heart (border|failure|valve)"
    "|cardiac (pacemaker|device|surgery|apex|lead|valve|generator|monitor)"
    "|mediastinal ~(lymph|node|clip|calcification|granuloma|adenopathy|lymphadenopathy|mass)"
)
LARGE = "cardiomegaly|enlarged|widened|widening|large|prominent|increased"
NORMAL = "normal|unremarkable"
BORDERLINE = "borderline"
UNCHANGED = "stable|unchanged|similar"

# A cue before a finding reaches to the end of its clause.
NEGATION_BEFORE = (
    "no|not(?! ~(exclude|rule out))|without|negative|free|clear(?= of| airspace)|absence|absent"
    "|neither|nor|resolution|resolved|removal|removed"
)
NEGATION_AFTER = (
    "(has|have|is|are|was|were) ~(resolved|removed|cleared|absent)"
    "|(not|no longer) ~(seen|identified|present|visualized|appreciated|evident|visible|noted)"
)
UNCERTAINTY_BEFORE = (
    "may|might|could|possible|question|questionable|suspicious|suspected|concerning|worrisome"
    "|versus|vs|exclude|rule out|differential|equivocal|borderline"
)
UNCERTAINTY_AFTER = "versus|vs|(not|cannot) ~(excluded|ruled out)|is ~possible|may be present"
# They hold a word of negation, but deny nothing.
FALSE_NEGATIONS = (
    "(no|not|without) (\\w+ ){0,2}(change|increase|decrease|progression)|not only"
    "|(partial|incomplete) resolution"
)
CLAUSE_ENDS = "but|however|although|though|except|aside from|apart from|other than|otherwise"
