"""What the labeller looks for. Each is a regular expression whose words match any inflection.

`~` stands for up to six other words.
"""

MENTIONS = {
    "Lung Opacity": (
        "(?<!nodular )opacity|opacification|opacified|infiltrate|(?<!pleural )scar"
        "|(airspace|air space) (disease|process)|(interstitial|lung|reticular) markings"
        "|interstitial (pattern|lung|abnormality)|reticular pattern|reticulation"
    ),
    "Lung Lesion": (
        "mass|nodule|nodular (\\w+ ){0,3}?(density|opacity)|masslike|tumor|tumour|neoplasm"
        "|carcinoma|metastasis|metastases|cavitary lesion|(lung|pulmonary) lesion"
    ),
    "Edema": (
        "edema|oedema|heart failure|chf|congestion|vascular prominence|fluid overload"
        "|volume overload|vascular (indistinctness|redistribution)|cephalization"
    ),
    "Consolidation": "consolidation",
    "Pneumonia": "pneumonia|bronchopneumonia|pna|infection|infectious",
    "Atelectasis": "atelectasis|atelectases|atelectatic|collapse",
    "Pneumothorax": "pneumothorax|pneumothoraces|hydropneumothorax|ptx|pleural air",
    "Pleural Effusion": "effusion|pleural fluid|hydropneumothorax|hemothorax",
    "Pleural Other": (
        "(pleural|pleuroparenchymal|pleural parenchymal|fissural) (thickening|scar|plaque)"
        "|fibrosis|fibrothorax"
    ),
    "Fracture": "fracture",
    "Support Devices": (
        "pacemaker|pacer|defibrillator|icd|aicd|(pacing|dual|single) (lead|wire)"
        "|catheter|picc|cvc|cvl|port|mediport|portacath|cannula|swan ganz"
        "|(central|venous|midline|subclavian|jugular|ij|arterial|dialysis|pic|support) line"
        "|tube|ett|ngt|dobhoff|dobbhoff|tracheostomy|intubated|drain|pigtail"
        "|device|hardware|stimulator|pump|iabp|lvad|tip ~(svc|cava|cavoatrial|caval|atrium)"
    ),
}

# Abnormalities without a label of their own. As in CheXpert, they rule out No Finding.
OTHER = (
    "degenerative|scoliosis|dextroscoliosis|levoscoliosis|kyphosis|osteopenia|osteoporosis"
    "|deformity|hernia|emphysema|granuloma|calcification|tortuous|tortuosity|atherosclerosis"
    "|atherosclerotic|aneurysm|blunted|elevated|adenopathy|lymphadenopathy|bronchiectasis|copd"
    "|pneumoperitoneum|pneumomediastinum|aspiration|density|hyperinflation"
    "|calcified|granulomatous|osteophyte|curvature|eventration|emphysematous"
    "|unfolded|ectatic|ectasia|hyperexpansion|dislocation"
)

# These name the words of a finding, but mean something else.
LOOK_ALIKES = (
    "(?<!pleural and )pericardial effusion|joint effusion"
    "|mass effect|soft tissue (density|edema|mass)"
    "|(bone|bony|osseous|mineral) density"
    "|(vertebral|body) collapse|(thyroid|breast|neck) (mass|nodule)|subcutaneous edema"
)
# A granuloma is healed, and counts among the other abnormalities.
GRANULOMA = "(?<!non )(?<!partially )calcified (\\w+ ){0,3}?nodule"

# What follows is asked about or remembered, and not seen.
HYPOTHETICAL = "if ~(concern|suspicion)|(evaluate|assess|sensitivity|insensitive) for|history of"

# For these two, the report names a structure and then says how large it is.
STRUCTURES = {
    "Enlarged Cardiomediastinum": "mediastinum|mediastinal|cardiomediastinal|cardiomediastinum",
    "Cardiomegaly": "cardiomegaly|heart|cardiac",
}
NOT_STRUCTURES = (
    "heart (border|failure|valve)|(over|overlying|behind|near) the (left |right )?heart"
    "|cardiac (pacemaker|device|surgery|apex|lead|valve|generator|monitor)"
    "|mediastinal ~(lymph|node|clip|calcification|granuloma|adenopathy|lymphadenopathy|mass)"
)
LARGE = "cardiomegaly|enlarged|widened|widening|large|prominent|increased"
NORMAL = "normal|unremarkable"
BORDERLINE = "borderline"
UNCHANGED = "stable|unchanged|similar"

# A cue before a finding, or after it, reaches as far as the nearest of SCOPE_ENDS.
NEGATION_BEFORE = (
    "no|not(?! ~(exclude|rule out))|without|negative|free of|clear(?= of| airspace)|absence"
    "|absent|neither|nor|resolution|resolved|removal|removed"
)
NEGATION_AFTER = (
    "(has|have|are|was|were|(?<!there )is) (\\w+ ){0,3}(resolved|removed|absent)"
    "|withdrawn$|(has|have) (\\w+ ){0,2}cleared|(resolved|removed)$"
    "|(not|no longer) ~(seen|identified|present|visualized|appreciated|evident|visible|noted)"
    "|no longer (apparent|demonstrated|in place)"
)
UNCERTAINTY_BEFORE = (
    "may|might|could|possible|question|questionable|suspicious|suspected|concerning|worrisome"
    "|versus|vs|exclude|rule out|differential|equivocal|borderline"
)
UNCERTAINTY_AFTER = "versus|vs|(not|cannot) ~(excluded|ruled out)|is ~possible|may be present"
# They hold a word of negation, but deny nothing.
FALSE_NEGATIONS = (
    "(no|not|without) (\\w+ ){0,2}(change|increase|decrease|progression|improvement|worsening)"
    "|not only|not (\\w+ ){1,2}(on|in) (the )?(prior|previous|earlier|lateral|frontal)"
    "|not (\\w+ ){1,2}previously"
    "|(partial|incomplete|near|nearly|almost|largely|mostly|not)( yet| fully| complete)?"
    " (resolution|resolved|cleared)"
)
SCOPE_ENDS = (
    "(?<!consistent )(?<!compatible )(?<!keeping )(?<!associated )with|there (is|are|has|have)"
    "|which|while|since|after|following|(,|and) (the|stable|unchanged|persistent|residual)"
    "|(,|and) (a )?(trace|tiny|minimal|small|mild|moderate)|and (a )?new|and placement"
)
CLAUSE_ENDS = "but|however|although|though|except|aside from|apart from|other than|otherwise"
