"""The spellings, look-alike names and connectives that `lexicon` reads.

Build the ontology's table again after a change here.
"""

WORD_TABLE = """
disease: syndrome, disorder, illness, sequence
tumor: neoplasm, neoplasia, neoplastic lesion, neoplastic process
cancer: malignancy, malignant tumor, malignant neoplasm
metastasis: metastatic disease, metastatic lesion, metastatic deposit, metastatic tumor, mets
hemorrhage: hematoma, bleed, bleeding
infarct: infarction
brain infarct: ischemic stroke, ischemic cva, ischemic infarct, ischemic infarction
parenchymal brain hemorrhage: intracerebral hemorrhage, intracerebral hematoma, ich
lacunar infarct: lacunar stroke
embolic brain infarct: embolic stroke, cardioembolic stroke, thromboembolic stroke
fracture: broken, fractured
atelectasis: lung collapse, lobar collapse, collapsed lobe
lowerlobe atelectasis: lower lobe collapse
upperlobe atelectasis: upper lobe collapse
aneurysm: aneurysmal dilatation, aneurysmal dilation
hypertension: high blood pressure
gallstone: gallbladder stone, cholelithiasis
kidney stone: nephrolithiasis
smallcell lung carcinoma: sclc
hypertrophic cardiomyopathy: hcm, hocm
stroke: cva, cerebrovascular accident
thrombosis: thrombus, thrombi, clot
embolism: embolus, emboli, thromboembolism, embolic disease
poisoning: toxicity, intoxication, overdose
toxic encephalopathy: neurotoxicity
brainstem encephalitis: rhombencephalitis
brainstem encephalomyelitis: rhombencephalomyelitis
lateral oblongata infarct: wallenberg, wallenberg syndrome, lateral medullary syndrome
agenesis: aplasia, absence, congenital absence
dilatation: dilation
dilated: enlarged, widened
cardiomegaly: enlarged heart, cardiac enlargement, enlarged cardiac silhouette
obstructive: noncommunicating
hydrocephalus: ventricular dilatation, ventricular dilation, ventricular enlargement
fourthventricle: 4th ventricle
stenosis: narrowing, stricture
interruption: transection
ectopic: ectopia
heterotopia: heterotopic
malformation: deformity
hypoplasia: hypoplastic, underdevelopment
deficiency: deficit
ataxia: ataxic
parkinsonian: extrapyramidal
neurohypophysis: posterior pituitary, posterior pituitary gland
spontaneous: nontraumatic, atraumatic
aqueduct: aqueductal, cerebral aqueduct, aqueduct of sylvius, sylvian aqueduct
septum pellucidum: septi pellucidi, septum pellucidi
galen: galenic
chiari: arnold chiari
solitary fibrous tumor: hemangiopericytoma, sft
central pons myelinolysis: cpm
osmotic myelinolysis: osmotic demyelination, osmotic demyelination syndrome, ods
opticpathway glioma: optic glioma
medullary carcinoma: medullary cancer
medullary thyroid: thyroid medullary
medullary kidney: renal medullary, renal medulla, medullary renal
medullary sponge: medullary spongy
adrenal: adrenal medulla, adrenal medullary
reversible splenium lesion: transient splenial lesion, reversible splenial lesion, clocc
reversible splenium lesion: cytotoxic lesion of the corpus callosum, resles
reversible splenium lesion: transient lesion of the splenium, reversible lesion of the splenium
necrotizing encephalitis: necrotizing encephalopathy, necrotising encephalopathy
central neurocytoma: intraventricular neurocytoma
rathke cleft: rathke pouch
olfactory neuroblastoma: esthesioneuroblastoma
hhv: human herpesvirus, human herpes virus
enterovirus: ev
hemiballism: hemiballismus
scleroderma: morphea
porencephaly: porencephalic cyst, porencephalic cavity
glioneuronal: glioneural, ganglioneural, ganglioneuronal
dissemination: seeding, spread
antiepileptic: anti epileptic, anticonvulsant, antiseizure
atypical grade2 meningioma: atypical meningioma
pneumothorax: ptx
fracture: fx
pilocytic astrocytoma: jpa, juvenile pilocytic astrocytoma
pleomorphic xanthoastrocytoma: pxa
subependymal giantcell astrocytoma: sega
periventricular nodular heterotopia: pvnh
periventricular leukomalacia: pvl
hypertrophic olivary degeneration: hod
septo optic dysplasia: sod
metachromatic leukodystrophy: mld
adrenoleukodystrophy: ald
brain cysticercosis: ncc
frontotemporal dementia: ftd
parenchymal: parenchymatous, intraparenchymatous
thiamine: vitamin b1
carbon monoxide poisoning: co poisoning, co intoxication
jc: jcv, john cunningham
syphilis: syphilitic, luetic
cysticercosis: cysticercal, cysticercus, cysticercotic
toxoplasmosis: toxoplasma, toxoplasmic
lyme disease: borreliosis
cns lyme disease: neuroborreliosis
cns brucellosis: neurobrucellosis
granulomatosis polyangiitis: wegener granulomatosis, wegener, gpa
vasculitis: angiitis
polymicrogyria: pmg
carcinomatosis: carcinomatous spread
leptomeninges metastasis: leptomeningeal carcinomatosis, carcinomatous meningitis
gadolinium: gadolinium based contrast agent
smallbowel obstruction: sbo
lung nonsmall cell carcinoma: nsclc
fistula: fistulae
stone: calculus, calculi
venous: vein
arterial: artery
arteriovenous: av, arterio venous
epidural: extradural
extraaxial: extra axial
parenchymal: intraparenchymal, parenchyma
childhood: pediatric
chronic: old, remote
recurrent: recurrence of, relapsed, relapse of
ruptured: rupture
traumatic: posttraumatic, post traumatic
radiation: radiotherapy, postradiation, post radiation, radiation therapy
radiation: postradiotherapy, irradiation
alcohol: alcoholic, ethanol
mutant: mutated, mutation, altered, alteration
wildtype: wild type
codeleted: co deleted, codeletion, co deletion
demyelination: demyelinating lesion, demyelinating plaque
pituitary macro adenoma: macroadenoma, pituitary macroadenoma
pituitary micro adenoma: microadenoma, pituitary microadenoma
pituitary adenoma: pitnet, pituitary neuroendocrine tumor
bilateral frontal: bifrontal, bi frontal
bilateral temporal: bitemporal
bilateral parietal: biparietal
bilateral thalamus: bithalamic, bi thalamic
schwannoma: neurinoma, neurilemmoma, neurilemoma
vestibular schwannoma: acoustic neuroma, acoustic schwannoma, acoustic neurinoma
cavernoma: cavernous malformation, cavernous angioma, cavernous hemangioma
cavernoma: cavernous venous malformation, cavernous vascular malformation
dermoid: dermoid cyst, dermoid tumor
epidermoid: epidermoid cyst, epidermoid tumor, epidermoid inclusion cyst
glioblastoma: gbm, glioblastoma multiforme
perivascular: virchow robin
radiation necrosis: radionecrosis
brain cysticercosis: neurocysticercosis
brain toxoplasmosis: neurotoxoplasmosis
cns sarcoidosis: neurosarcoidosis, neurosarcoid
cns tuberculosis: neurotuberculosis
cns syphilis: neurosyphilis
cns: neuro
tuberculoma: tuberculous granuloma
tuberculous: tubercular
hydatid disease: echinococcosis, hydatidosis, hydatid cyst, echinococcal cyst
herpes: herpes simplex, hsv, herpetic
zoster: varicella zoster, herpes zoster, vzv
cytomegalovirus: cmv
hiv: human immunodeficiency virus
covid: covid 19, covid19, sars cov 2, coronavirus disease 2019
mog: myelin oligodendrocyte glycoprotein, anti mog
nmda: nmdar, nmda receptor, anti nmda, anti nmdar, anti nmda receptor
b12: cobalamin, vitamin b12, vitamin b 12
encephalopathy: brain injury, brain damage
traumatic brain injury: tbi
hypoxic ischemic: anoxic, hypoxic anoxic, hypoxic ischemic
venous thrombosis: venous sinus thrombosis, sinovenous thrombosis, sinus venous thrombosis
brain venous thrombosis: cvt, cvst, dural sinus thrombosis, dural venous sinus thrombosis
normal: unremarkable, healthy, within normal limits, no abnormality, no finding, no pathology
normal: no acute abnormality, no significant abnormality, no acute finding, no abnormal finding
normal: no acute intracranial abnormality, no intracranial abnormality, no disease
no tumor: notumor
normotensive hydrocephalus: normal pressure hydrocephalus, nph
smallcell: small cell, oat cell
largecell: large cell
giantcell: giant cell
leftright: left to right
rightleft: right to left
bilateral: left and right, right and left
acuteonchronic: acute on chronic
lowgrade: low grade
highgrade: high grade
lowgrade glioma: lgg
highgrade glioma: hgg
hypercortisolism: cushing syndrome
nos: not otherwise specified, unspecified
abdominal aorta aneurysm: aaa
acute disseminated encephalomyelitis: adem
acute respiratory distress disease: ards
amyotrophic lateral sclerosis: als
arteriovenous fistula: avf
arteriovenous malformation: avm
atypical teratoid rhabdoid tumor: atrt, at rt
brain amyloid angiopathy: caa
carotid cavernous: caroticocavernous, carotico cavernous
carotid cavernous fistula: ccf
cerebrospinal fluid: csf
chronic obstructive lung disease: copd
congestive heart failure: chf
creutzfeldt jakob disease: cjd
sporadic creutzfeldt jakob disease: scjd
behavioral frontotemporal dementia: bvftd
deep venous thrombosis: dvt
developmental venous anomaly: dva, venous angioma
diffuse axonal injury: dai
diffuse intrinsic pons glioma: dipg
diffuse largecell b lymphoma: dlbcl
largecell b: large b cell
dura arteriovenous fistula: davf, dural avf
dysembryoplastic neuroepithelial tumor: dnet, dnt
epidural hemorrhage: edh
extramedullary hematopoiesis: emh, extramedullary hemopoiesis, extra medullary hematopoiesis
focal cortical dysplasia: fcd
hepatocellular carcinoma: hcc
hypoxic ischemic encephalopathy: hie, hypoxic ischemic injury
idiopathic intracranialhypertension disease: iih, pseudotumor cerebri
arterial pulmonaryhypertension disease: pulmonary arterial hypertension
internal carotid arterial: ica
langerhans cell histiocytosis: lch
mog disease: mogad
multiple sclerosis: ms
multiple system atrophy: msa, multisystem atrophy, multi system atrophy
myocardium infarct: heart attack, stemi, nstemi, mi
neurofibromatosis 1: nf1, nf 1, von recklinghausen disease
neurofibromatosis 2: nf2, nf 2
neuromyelitis optica: nmo, nmosd
posterior reversible encephalopathy disease: pres
primary cns lymphoma: pcnsl
progressive multifocal leukoencephalopathy: pml
progressive supranuclear palsy: psp
kidney cell carcinoma: rcc
lung embolism: pe
reversible brain vasoconstriction disease: rcvs
squamous cell carcinoma: scc
subarachnoid hemorrhage: sah
subdural hemorrhage: sdh
systemic lupus erythematosus: sle
transient ischemic attack: tia
tuberculosis: tb
tuberous sclerosis: tsc, tuberous sclerosis complex
von hippel lindau: vhl
"""
# Compounds whose last word is a disease that they are no kind of. Each becomes one word.
LOOK_ALIKES = """heat stroke, sun stroke, false aneurysm, portal hypertension, ocular hypertension,
pulmonary hypertension, subcutaneous emphysema, surgical emphysema,
mediastinal emphysema, cardiac asthma, german measles, phantom tumor, brown tumor, puffy tumor,
nasal glioma, lupus pernio, lupus vulgaris, lupus anticoagulant, mycosis fungoides, spinal shock,
tumor lysis, tumor marker, diabetes insipidus,
intracranial hypertension, intracranial hypotension"""
CONNECTIVE_TABLE = """
with: associated with, accompanied by, along with, together with, complicated by, complicated with
with: causing, resulting in, leading to, presenting with, presenting as, producing, showing
dueto: due to, secondary to, caused by, from, resulting from, owing to, because of, related to
dueto: complicating, in the setting of, in the context of, as a complication of, induced by
dueto: arising in, arising within, as part of, in a patient with, as a manifestation of
in: arising from, originating from, originating in, arising at, adjacent to
after: following, status post, s p, history of, previous, prior, risk of, at risk for, screening for
and: plus, as well as, coexisting, concurrent, concomitant
or: versus, vs, v s, alternatively, and or, otherwise, either, differential, ddx, less likely
or: differential diagnosis, less probably, can not exclude, can not rule out, rule out, r o
or: differential includes, differential diagnosis includes, consider, else, other than that
unsure: not be excluded, not excluded, not be ruled out, not ruled out, also possible
no: not, without, never, neither, nor, negative for, free of, lack of, rather than, instead of
no: unlikely, excluded, ruled out, mimicking, mimic, mimics, mimicker, simulating, resembling
no: masquerading as, imitating, mistaken for, misdiagnosed as, as opposed to, except, unlike
no: favored over, preferred over, more likely than, doubt, doubtful, improbable, resolved, against
likely: probable, probably, possible, possibly, suspected, presumed, presumably, favor, favored
likely: favoring, consistent with, compatible with, suggestive of, in keeping with, suggesting
likely: suspicious for, concerning for, representing, represents, indicating, indicative of, ie
likely: diagnosis of, diagnosed with, diagnosed as, diagnosis is, diagnosis was, it is, namely, eg
likely: perhaps, maybe, typical of, characteristic of, diagnostic of, specifically
but: however, although, though
"""
