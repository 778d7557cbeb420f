"""What part a standard word plays in the name of a disease."""

from __future__ import annotations

import re
from functools import lru_cache

from gaze.evaluation.text.words import base_form, vocabulary

FILLERS = vocabulary(
    "the a an of to is are was were be been being it its this that these there which who we i has "
    "have had having as by for s patient case finding imaging image mri mr ct scan study exam "
    "examination radiological radiologic radiographic final diagnosis diagnosed impression answer "
    "most very highly confirmed proven biopsy histologically histopathologically pathologically "
    "seen identified present noted detected demonstrated shown show evidence sign feature "
    "appearance type subtype variant form pattern spectrum lobe region area side sided related "
    "associated induced mediated formation presentation involvement nos so called also known aka "
    "virus antibody both resultant resulting subsequent consequent s context setting "
    "surgically clinically genetically radiologically neuropathologically markedly "
    "status gland nucleus nuclei segment portion part level aspect"
)
PREPOSITIONS = vocabulary(
    "in at on along into within near around over involving affecting centered located extending "
    "crossing compressing invading abutting encasing adjacent through across between outside"
)
VAGUE = vocabulary("disease lesion mass abnormality anomaly process change condition complication")
"""Nouns that name no disease on their own."""
EFFECTS = vocabulary(
    "hydrocephalus ventriculomegaly edema swelling hemorrhage infarct ischemia stroke necrosis "
    "herniation shift effect compression obstruction occlusion stenosis congestion hypertension "
    "atrophy hemiatrophy degeneration demyelination gliosis calcification calcinosis effusion "
    "atelectasis consolidation opacity collapse hygroma syrinx syringomyelia epilepsy seizure "
    "neuralgia palsy paralysis neuropathy myelopathy encephalopathy leukoencephalopathy dementia "
    "ataxia chorea hemichorea parkinsonism headache insufficiency deficiency failure injury "
    "apoplexy hyperostosis hypomyelination enhancement extension invasion dilatation inflammation "
    "thrombosis vasculopathy acidosis hypopituitarism acromegaly puberty recurrence "
    "hemiballism progression dislocation hypoplasia dysgenesis hypotension"
)
"""Findings that another disease often causes, and that are also diagnoses in themselves."""
CLASSES = vocabulary(
    "tumor cancer cyst malformation infection dysplasia poisoning granuloma nodule defect"
)
"""Nouns that can follow a diagnosis and add no second one, as in "dermoid cyst"."""
_DISEASES = vocabulary(
    "abscess metastasis aneurysm pseudoaneurysm fistula fracture dislocation tear contusion "
    "dissection embolism pneumonia pneumothorax hemothorax empyema emphysema asthma gout diabetes "
    "hernia ulcer polyp stone dermoid epidermoid agenesis heterotopia ectopia torsion volvulus "
    "intussusception perforation scar sprain rickets migraine fibroid infiltrate "
    "thickening normal artifact lupus sepsis shock measles malaria pseudoprogression"
)
_ENDING = re.compile(
    r"..(?:oma|itis|[oy]sis|iasis|pathy|[ae]mia|uria|plasia|trophy|megaly|malacia|cele|cephaly"
    r"|gyria|ectasia|ism)$"
)
COMMON = VAGUE | EFFECTS | CLASSES | vocabulary("abscess metastasis aneurysm fracture fistula")
COMMON |= vocabulary("agenesis hypoplasia carcinoma adenocarcinoma adenoma sclerosis fibrosis")
COMMON |= vocabulary("glioma sarcoma schwannoma neuroma hemangioma papilloma fibroma")
COMMON |= vocabulary("dissection embolism hernia ulcer stone polyp tear perforation torsion")
"""Nouns that need their site to be a diagnosis."""

SIDES = vocabulary("left right bilateral")
KINDS = (
    SIDES,
    *map(
        vocabulary,
        (
            "unilateral bilateral",
            "acute subacute chronic",
            "mild moderate severe",
            "small large",
            "small giant",
            "micro macro",
            "lowgrade highgrade",
            "grade1 grade2 grade3 grade4",
            "idhmutant idhwildtype",
            "benign malignant",
            "primary secondary",
            "typical atypical",
            "congenital acquired",
            "spontaneous traumatic",
            "solitary multiple",
            "childhood adult",
            "open closed",
            "anterior posterior",
            "superior inferior",
            "medial lateral",
            "proximal distal",
            "complete partial",
            "positive negative",
            "subdural epidural subarachnoid parenchymal",
            "mature immature",
            "shh wnt",
            "direct indirect",
            "obstructive communicating",
            "ischemic hemorrhagic",
            "bacterial viral fungal parasitic tuberculous",
        ),
    ),
)
"""Words of which two different ones cannot be true of one finding."""
OPTIONAL = SIDES | vocabulary(
    "unilateral acute mild moderate severe small large giant huge massive extensive marked "
    "grade1 grade2 grade3 grade4 idhwildtype benign typical classic classical characteristic "
    "isolated solitary single multiple multifocal focal localized diffuse widespread symmetric "
    "symmetrical asymmetric spontaneous idiopathic sporadic incidental symptomatic asymptomatic "
    "adult childhood child neonatal infantile infant newborn young elderly fetal onset early late "
    "advanced active new rare unusual simple uncomplicated primary secondary congenital complete "
    "cystic solid calcified enhancing exophytic infiltrating infiltrative expansile parenchymal "
    "extraaxial cortical subcortical deep superficial periventricular midline paramedian angle "
    "cistern territory rostral caudal dorsal ventral apical basal upper lower residual recurrent "
    "underlying stage phase manifestation systemic post postoperative partial progressive "
    "long standing longstanding rapidly slowly growing presumptive definite pure true frank "
    "prominent dominant predominantly mainly high low mid tiny minimal significant multiloculated "
    "multicystic lobulated necrotic nodular irregular homogeneous heterogeneous circumscribed "
    "extraventricular extracranial intradural intrinsic lobar cortex white gray matter anterior "
    "posterior superior inferior medial lateral ipsilateral contralateral fossa floor roof wall "
    "horn body head neck apex base space surface convexal adolescent woman man male female boy "
    "girl year immunocompetent uncommon aggressive subtle overt clinical selective"
)
"""Details that a prediction may leave out, unless the ontology's name for the truth has them."""
TRIVIAL = SIDES | vocabulary(
    "unilateral acute mild moderate severe small large giant huge massive extensive marked grade1 "
    "grade2 grade3 grade4 idhwildtype typical classic classical characteristic isolated single "
    "solitary multiple incidental symptomatic asymptomatic new rare unusual brain cns long standing"
    " adult childhood post"
)
"""Details without which the rest of the truth, with nothing added, is still no vaguer."""
DECISIVE = vocabulary("malignant transformation idhmutant h3k27")
"""Details that change a diagnosis, also when they follow "with"."""
_VIRUSES = (
    "herpes zoster cytomegalovirus hiv covid influenza h1n1 dengue zika enterovirus jc rabies"
)
_BACTERIA = "streptococcal staphylococcal pneumococcal meningococcal listeria nocardia klebsiella"
_FUNGI = "aspergillus aspergillosis candida cryptococcal cryptococcosis mucormycosis"
SUBTYPES = DECISIVE | vocabulary("anaplastic ruptured perforated metastatic invasive parkinsonian")
"""Words that are never a mere description."""
IMPLIED = {
    base_form(word): vocabulary(implied)
    for word, implied in {
        "grade1": "lowgrade",
        "grade2": "lowgrade",
        "grade3": "highgrade anaplastic",
        "grade4": "highgrade",
        "anaplastic": "highgrade grade3",
        "glioblastoma": "highgrade grade4 malignant",
        "gliosarcoma": "highgrade grade4 malignant",
        "pilocytic": "lowgrade",
        "carcinoma": "cancer malignant tumor",
        "adenocarcinoma": "carcinoma cancer malignant tumor",
        "cancer": "malignant tumor",
        "adenoma": "tumor",
        "pyogenic": "bacterial",
        "dermoid": "cyst",
        "epidermoid": "cyst",
        "osteoarthritis": "arthritis",
        "pleuropneumonia": "pneumonia",
        "spondylodiscitis": "discitis spondylitis",
        "lymphadenitis": "lymphadenopathy",
        "meningiomatosis": "meningioma",
        "gliomatosis": "glioma",
        "carcinomatosis": "metastasis",
        "bacterial": "pyogenic",
        "hydrocephalus": "ventriculomegaly dilatation",
        "leukoencephalopathy": "encephalopathy",
        "leukodystrophy": "leukoencephalopathy",
        "pachymeningitis": "meningitis",
        "leptomeningitis": "meningitis",
        "hydropneumothorax": "pneumothorax",
        "hemopneumothorax": "pneumothorax hemothorax",
        "microhemorrhage": "hemorrhage",
        "encephalocele": "herniation",
        "meningoencephalocele": "encephalocele herniation",
        "poisoning": "toxic",
        "toxic": "poisoning",
        "metastasis": "metastatic",
        "metastasizing": "metastatic",
        "cavernoma": "vascular malformation",
        "dysgenesis": "malformation",
        "dissecting": "dissection",
        "calcinosis": "calcification",
        "demyelinating": "demyelination",
        "infantile": "childhood",
        **dict.fromkeys(("basalganglia", "putamen", "thalamus", "lobar"), "parenchymal"),
        **dict.fromkeys(_VIRUSES.split(), "viral infection"),
        **dict.fromkeys(_BACTERIA.split(), "bacterial infection"),
        **dict.fromkeys(_FUNGI.split(), "fungal infection"),
        **dict.fromkeys(("nmda", "lgi1", "caspr2", "gad65", "paraneoplastic"), "autoimmune"),
        "myelinolysis": "osmotic",
        "osmotic": "central pons extrapontine",
        "systemic": "secondary",
        "otitis": "otogenic",
        "mastoiditis": "otogenic",
        "otomastoiditis": "otogenic",
        "tuberculoma": "tuberculosis",
        "meningoencephalitis": "meningitis encephalitis",
        "encephalomyelitis": "encephalitis myelitis",
        "inflammatory": "inflammation",
        "hemosiderosis": "siderosis",
        "bronchopneumonia": "pneumonia",
        "hemiatrophy": "atrophy",
        "thrombosis": "occlusion",
        "infarct": "ischemia",
        "giant": "large",
        "multifocal": "multiple",
    }.items()
}


@lru_cache(maxsize=65536)
def is_noun(word: str) -> bool:
    """Whether a word names a disease or a finding, and does not only describe one."""
    return word in COMMON or word in _DISEASES or bool(_ENDING.search(word))


def is_specific(word: str) -> bool:
    """Whether a noun is a diagnosis that competes with others."""
    return is_noun(word) and not (word in VAGUE or word in EFFECTS or word in CLASSES)
