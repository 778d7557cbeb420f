"""Places in the body: their names, and which lies in which."""

from __future__ import annotations

from functools import cache

from gaze.evaluation.text.words import terms, vocabulary

# Each line is "name, other names < the places that it lies in or on".
_TABLE = """
cns, central nervous system, neuraxis
brain, cerebral, cerebrum, intracranial, intracerebral, encephalic, intraaxial, intra axial < cns
supratentorial < brain
lacunar, watershed, centrum semiovale, corona radiata, internal capsule < brain
hemisphere, hemispheric, cerebral hemisphere, cerebral hemispheric < supratentorial
frontal, frontobasal, orbitofrontal, precentral < hemisphere
parietal, postcentral < hemisphere
temporal, mesiotemporal < hemisphere
occipital < hemisphere
insula, insular, sylvian, perisylvian, opercular < frontal temporal parietal
frontoparietal, fronto parietal, perirolandic < frontal parietal
frontotemporal, fronto temporal < frontal temporal
temporoparietal, temporo parietal, parietotemporal, parieto temporal < temporal parietal
parietooccipital, parieto occipital, occipitoparietal < parietal occipital
temporooccipital, temporo occipital, occipitotemporal < temporal occipital
hippocampus, hippocampal, hippocampi, mesial temporal, medial temporal < temporal
callosum, corpus callosum, callosal, pericallosal < supratentorial
splenium, splenial < callosum
basalganglia, basal ganglia, basal ganglion, ganglionic, gangliocapsular < supratentorial
putamen, putaminal, lentiform < basalganglia
pallidum, globus pallidus, globi pallidi, pallidal < basalganglia
caudate, caudate nucleus < basalganglia
striatum, striatal < basalganglia
thalamus, thalamic, thalami < supratentorial
hypothalamus, hypothalamic, tuber cinereum < suprasellar
pineal, pineal gland < supratentorial
veluminterpositum, velum interpositum, veli interpositi, velum interpositi < supratentorial
vergae < supratentorial
infratentorial, posterior fossa, posterior cranial fossa < brain
cerebellum, cerebellar, cerebellar hemisphere, cerebellar hemispheric < infratentorial
vermis, vermian < cerebellum
dentate, dentate nucleus, dentate nuclei < cerebellum
brainstem, brain stem < infratentorial
midbrain, mesencephalic, mesencephalon < brainstem
tectum, tectal, tectal plate, quadrigeminal, quadrigeminal plate < midbrain
pons, pontine < brainstem
oblongata, medulla oblongata, medulla, medullary, bulbar, cervicomedullary < brainstem
pontomedullary < pons oblongata
cpa, cerebellopontine, cerebello pontine, pontocerebellar angle, cp angle < infratentorial
iac, internal auditory canal, internal acoustic meatus, intracanalicular < cpa
ventricle, ventricular, intraventricular < brain
lateralventricle, lateral ventricle, lateral ventricular, trigone, trigonal < ventricle
thirdventricle, third ventricle, third ventricular, 3rd ventricle, 3 ventricle < ventricle
monro, foramen of monro < thirdventricle lateralventricle
fourthventricle, fourth ventricle, fourth ventricular, 4 ventricle < ventricle infratentorial
sella, sellar, sella turcica, intrasellar, parasellar < brain skullbase
suprasellar, tuberculum sellae < sella
pituitary, pituitary gland, hypophysis, hypophyseal, hypophysial < sella
infundibulum, infundibular, pituitary stalk < pituitary suprasellar
opticpathway, optic pathway, visual pathway, optic tract < brain
chiasm, chiasma, chiasmatic, chiasmal, optic chiasm, optochiasmatic < opticpathway suprasellar
opticnerve, optic nerve < opticpathway orbit
meninges, meningeal < cns
leptomeninges, leptomeningeal, pial < meninges
prepontine, premedullary, retrocerebellar, cisterna magna, foramen magnum < infratentorial
dura, dural, dura mater, pachymeningeal < meninges
falx, falcine, parafalcine, falx cerebri, parasagittal, interhemispheric < dura supratentorial
tentorium, tentorial < dura brain
convexity < hemisphere
cavernoussinus, cavernous sinus, intracavernous < sella
transversesinus, transverse sinus, lateral sinus < dura brain
sigmoidsinus, sigmoid sinus < dura brain
sagittalsinus, sagittal sinus, superior sagittal sinus < dura brain
straightsinus, straight sinus < dura brain
mca, middle cerebral artery < hemisphere
aca, anterior cerebral artery < hemisphere
pca, posterior cerebral artery < hemisphere
acom, acomm, anterior communicating artery < brain
pcom, pcomm, posterior communicating artery < brain
pica, posterior inferior cerebellar artery < cerebellum
basilar, basilar artery < infratentorial
skull, cranial, cranium < brain bone
calvarium, calvarial, calvaria, skull vault, cranial vault < skull
skullbase, skull base, base of skull, base of the skull, cranial base < skull
clivus, clival < skullbase infratentorial
temporalbone, temporal bone, mastoid < skullbase
petrous, petrous apex, petrous bone < temporalbone
petroclival < petrous clivus
sphenoid, sphenoidal, sphenoid wing, planum sphenoidale < skullbase
clinoid, clinoidal, paraclinoid, paraclinoidal, clinoid process < sphenoid
olfactorygroove, olfactory groove, anterior cranial fossa < skullbase frontal
middlefossa, middle fossa, middle cranial fossa < skullbase temporal
jugularforamen, jugular foramen, jugular fossa < skullbase infratentorial
orbit, orbital, intraorbital, intraconal, extraconal, retrobulbar < skull
eye, ocular, intraocular < orbit
scalp, subgaleal < skull
nose, nasal, sinonasal, nasal cavity < skull
paranasal, paranasal sinus, frontal sinus, maxillary sinus, ethmoid, ethmoidal < nose
spine, spinal, intraspinal, spinal canal < cns
cord, spinal cord, intramedullary, conus, conus medullaris < spine
vertebra, vertebrae, vertebral body < spine bone
lumbar, lumbosacral < spine
bone, osseous, bony, intraosseous, skeletal
femur, femoral shaft < bone
hip, femoral neck, femoral head, neck of femur, intertrochanteric, subcapital < femur
tibia, tibial < bone
fibula, fibular < bone
humerus, humeral < bone
radius, radial head < bone
ulna < bone
scaphoid < bone
clavicle, clavicular < bone
rib < bone
lung, pulmonary, intrapulmonary
upperlobe, upper lobe < lung
middlelobe, middle lobe, lingula, lingular < lung
lowerlobe, lower lobe < lung
pleura, pleural
parapneumonic < pleura
mediastinum, mediastinal
heart, cardiac
myocardium, myocardial < heart
pericardium, pericardial
aorta, aortic
breast, mammary
thyroid, thyroid gland
parotid, parotid gland
esophagus, esophageal
stomach, gastric
bowel, intestine, intestinal
smallbowel, small bowel, small intestine, small intestinal < bowel
duodenum, duodenal < smallbowel
colorectal, large bowel, large intestine < bowel
colon, colonic < colorectal
rectum, rectal < colorectal
liver, hepatic, intrahepatic
gallbladder, gall bladder
pancreas, pancreatic
spleen, splenic
adrenal, adrenal gland
kidney, renal
staghorn < kidney
ureter, ureteral, ureteric
bladder, urinary bladder
prostate, prostatic, prostate gland
testis, testicular, testicle
ovary, ovarian
uterus, uterine
skin, cutaneous
leg, lower limb, lower extremity, calf, thigh
arm, upper limb, upper extremity, forearm
"""
_LINES = [line.partition(" < ") for line in _TABLE.strip().splitlines()]
SITE_NAMES = {names.partition(",")[0]: names for names, _, _ in _LINES}
_PARENTS = {terms(names)[0]: terms(parents) for names, _, parents in _LINES}
SITES = frozenset(_PARENTS)
# Tissues that are found in many organs.
_TISSUES = frozenset(terms("cns bone meninges"))
ORGANS = frozenset(s for s, above in _PARENTS.items() if _TISSUES.issuperset(above)) - {
    *_TISSUES,
    *terms("dura femur tibia fibula humerus radius ulna scaphoid clavicle rib pleura aorta"),
}

OUTSIDE_BRAIN = vocabulary("scalp eye orbit nose paranasal")
"""Places that lie by the brain, and are not intracranial."""
ANYWHERE = _TISSUES | vocabulary("dura leptomeninges")
_DIVISIONS = [
    vocabulary(places)
    for places in (
        "supratentorial infratentorial sella orbit",
        "frontal parietal temporal occipital thalamus basalganglia pineal",
        "cerebellum brainstem",
        "skullbase falx convexity",
        "opticpathway infratentorial",
        "veluminterpositum vergae",
        "cavernoussinus tentorium transversesinus sagittalsinus infratentorial",
        "midbrain pons oblongata",
        "lateralventricle thirdventricle fourthventricle",
        "aca mca pca acom pcom pica basilar",
    )
]


@cache
def around(sites: frozenset[str]) -> frozenset[str]:
    """The sites, and every place that one of them lies in."""
    return sites.union(*(around(frozenset(_PARENTS[site])) for site in sites if _PARENTS[site]))


@cache
def _narrowest(sites: frozenset[str]) -> frozenset[str]:
    """A "frontal brain abscess" is frontal, and not anywhere in the brain."""
    named = sites - ANYWHERE
    return sites.difference(*(around(frozenset(_PARENTS[site])) for site in named))


def overlap(some: frozenset[str], others: frozenset[str]) -> bool:
    """Whether a place of one lies in a place of the other. A mere tissue fits any."""
    some, others = _narrowest(some) - ANYWHERE, _narrowest(others) - ANYWHERE
    return not some or not others or bool(some & around(others) or others & around(some))


def far_apart(some: frozenset[str], others: frozenset[str]) -> bool:
    """Whether two places cannot be those of one lesion, as neighbours can."""
    if overlap(some, others):
        return False
    ours, theirs = around(some), around(others)
    if any(ours & kind and theirs & kind and not ours & theirs & kind for kind in _DIVISIONS):
        return True
    return "brain" not in ours & theirs
