"""What a model may be told of a series' description.

The description is free text, in which people type names, dates, ids and diagnoses in any spelling.
So only words of a radiology vocabulary are kept.
"""

import re
import unicodedata

from pydicom.dataset import Dataset

_SEQUENCES = """
    t1 t2 t1w t2w t1wi t2wi t1c t1ce t1gd t2star t1rho pd pdw flair stir tirm spair spir dir psir ir
    dwi dw dti dki adc eadc fa colfa trace tracew diff diffusion tensor resolve swi swan swip mip
    minip mpr mprage mp2rage rage spgr fspgr bravo cube space vista vibe lava thrive flash fisp
    trufi truefisp ssfp bssfp fiesta ciss haste ssfse blade propeller se fse frfse tse ffe tfe btfe
    bffe gre epi ep2d tfl tfl3d fl2d fl3d spc medic dess tof mra mrv mrcp mrs pc asl pcasl pasl dsc
    dce pwi perf perfusion cbf cbv rcbf rcbv mtt ttp tmax bold fmri func anat rest dixon mdixon fs
    fat sat fatsat water suppressed suppression weighted echo dual multi spin gradient inversion
    recovery field map fieldmap fmap b0map mapping mag magnitude phase real imaginary cine lge star
    dark fluid opposed opp qsm mt iso 2d 3d 4d
"""
_MODALITIES = """
    ct cta ctv ctp ctpa ctac cbct hrct ldct ncct cect mr mri pet pt spect nm us cr dx xr xray mg dsa
    dbt fdg psma suv ac nac attenuation corrected uncorrected fused fusion dose ultrasound doppler
    echocardiogram echo transesophageal transthoracic radiograph mammogram tomo tomosynthesis angio
    angiography angiogram venogram helical spiral recon reformat reformatted std standard routine
    thin thick soft tissue sharp smooth kernel window low high res resolution hr energy spectral
    iodine localizer localiser loc scout survey topogram surview scanogram calibration plane
    volume slab projection average sub subtraction subtracted derived mm
"""
_PLANES = """
    ax axial tra trans transverse transversal sag sagittal cor coronal obl oblique ap pa lat lateral
    frontal cc mlo ml lao rao sax lax 2ch 3ch 4ch short long axis chamber supine prone erect upright
    decubitus portable left right lt rt bilateral upper lower anterior posterior superior inferior
    flexion extension view
"""
_CONTRAST = """
    pre post precontrast postcontrast contrast noncontrast non with without w wo and c ce gd gad
    gado gadolinium enhanced unenhanced nonenhanced native plain iv oral bolus arterial art venous
    ven portal portovenous pv delayed delay late early equilibrium nephrographic excretory
    corticomedullary hepatobiliary dynamic dyn inspiration expiration insp exp systole diastole
    gated stress bh
"""
_ANATOMY = """
    head brain cerebral cranial skull face facial orbit orbits sinus sinuses sella pituitary iac
    temporal hippocampus fossa mandible tmj neck carotid carotids thyroid larynx spine cspine tspine
    lspine cervical thoracic lumbar sacrum sacral cord plexus chest thorax lung lungs pulmonary
    mediastinum mediastinal heart cardiac coronary aorta aortic breast breasts rib ribs abdomen
    abdominal abd abdo liver hepatic pancreas pancreatic spleen kidney kidneys renal adrenal
    adrenals bowel colon rectum stomach pelvis pelvic bladder prostate uterus cervix shoulder arm
    humerus elbow forearm wrist hand finger hip hips femur thigh knee leg tibia calf ankle foot
    extremity bone joint body whole wb
"""
_WORDS = frozenset(f"{_SEQUENCES} {_MODALITIES} {_PLANES} {_CONTRAST} {_ANATOMY}".split())
_MEASURES = re.compile(r"\d{1,2}(\.\d{1,3})?mm|b(0|\d{0,2}[05]0)|[se]?t[12]w?|[cl][1-7]|\d{2,3}kev")
_TOKEN = re.compile(r"\d+\.\d+mm|[^\W_]+", re.IGNORECASE)
_PART = re.compile(
    r"[Tt][12][Ww]?|[234][Dd]|[A-Z]+?(?=T[12]|[A-Z][a-z]|[^A-Z]|$)(?![a-z])|[A-Z]?[a-z]+|."
)
_IDENTIFIERS = ("PatientID", "OtherPatientIDs", "AccessionNumber")
_LONGEST = 64


def description_of(header: Dataset) -> str | None:
    text = str(header.get("SeriesDescription") or "")[: 4 * _LONGEST]
    identity = _identity(header) if text else set()  # a patient may be called Head or Dixon
    words, whole = [], re.fullmatch(r"[\w +*/().-]*", text, re.ASCII) is not None
    for match in _TOKEN.finditer(text):
        token = match[0]
        parts = [token] if _is_known(token) else _PART.findall(token)
        named = identity & {_plain(each) for each in (token, *parts)}
        if all(map(_is_known, parts)) and not named:
            before, after = text[: match.start()][-1:], text[match.end() :][:1]
            words.append("+" * (before == "+") + token + (after if after in ("+", "*") else ""))
        else:
            whole = False
    kept = text if whole and words else " ".join(words)
    return " ".join(kept.split())[:_LONGEST] or None


def _is_known(word: str) -> bool:
    return word.lower() in _WORDS or _MEASURES.fullmatch(word.lower()) is not None


def _identity(header: Dataset) -> set[str]:
    tags = ("PatientName", "PatientBirthName", "PatientMotherBirthName", "OtherPatientNames")
    names = " ".join(str(header.get(tag) or "") for tag in (*tags, "ReferringPhysicianName"))
    # Research ids are often built from words, as in "BRAIN-007", so an id counts only whole.
    ids = {_plain(str(header.get(tag) or "")) for tag in _IDENTIFIERS}
    return set(re.findall(r"[^\W_]{2,}", _plain(names))) | ids


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
