"""What is known of a class by its name: its standard code, and the colour it usually has."""

import re
from dataclasses import dataclass
from typing import Literal

Colour = tuple[int, int, int]
Side = Literal["left", "right"]


@dataclass(frozen=True)
class Concept:
    """A SNOMED CT concept, as DICOM's segmentation property types (CID 7151) list it.

    Attributes:
        colour: That of 3D Slicer's generic anatomy table.
        is_finding: It is something abnormal, and no part of the normal body.
    """

    code: str
    meaning: str
    colour: Colour | None = None
    synonyms: tuple[str, ...] = ()
    is_finding: bool = False


# Where two usual colours are alike, the earlier concept keeps its own.
CONCEPTS = (
    Concept("10200004", "Liver", (221, 130, 101)),
    Concept("78961009", "Spleen", (157, 108, 162)),
    Concept("64033007", "Kidney", (185, 102, 83)),
    Concept("15825003", "Aorta", (235, 30, 45)),  # Slicer's is too like the liver's
    Concept("64131007", "Inferior vena cava", (0, 151, 206), ("ivc", "postcava")),
    Concept("28231008", "Gallbladder", (139, 150, 98)),
    Concept("15776009", "Pancreas", (249, 180, 111)),
    Concept("69695003", "Stomach", (216, 132, 105)),
    Concept("32849002", "Esophagus", (211, 171, 143), ("oesophagus",)),
    Concept("23451007", "Adrenal gland", (249, 186, 150), ("adrenal",)),
    Concept("38848004", "Duodenum", (255, 253, 229)),
    Concept("30315005", "Small intestine", (205, 167, 142), ("small bowel",)),
    Concept("71854001", "Colon", (204, 168, 143)),
    Concept("34402009", "Rectum"),
    Concept("89837001", "Bladder", (222, 154, 132), ("urinary bladder",)),
    Concept("41216001", "Prostate", (230, 158, 140)),
    Concept("35039007", "Uterus", (255, 181, 158)),
    Concept("15497006", "Ovary", (213, 141, 113)),
    Concept("76752008", "Breast"),
    Concept("39607008", "Lung", (197, 165, 145)),
    Concept("44567001", "Trachea", (182, 228, 255)),
    Concept("4596009", "Larynx", (150, 208, 243)),
    Concept("69748006", "Thyroid", (62, 162, 114), ("thyroid gland",)),
    Concept("45289007", "Parotid gland", None, ("parotid",)),
    Concept("80891009", "Heart", (206, 110, 84)),
    Concept("87878005", "Left ventricle", (152, 55, 13), ("lv", "lv cavity")),
    Concept("53085002", "Right ventricle", (181, 85, 57), ("rv", "rv cavity")),
    Concept("82471001", "Left atrium", (203, 108, 81), ("heart atrium left",)),
    Concept("73829009", "Right atrium", (210, 115, 89), ("heart atrium right",)),
    Concept("81040000", "Pulmonary artery", (0, 122, 171)),
    Concept("48345005", "Superior vena cava", None, ("svc",)),
    Concept("32764006", "Portal vein"),
    Concept("35819009", "Splenic vein"),
    Concept("51114001", "Artery", (216, 101, 79)),
    Concept("29092000", "Vein", (0, 151, 206)),
    Concept("59820001", "Blood Vessel", None, ("vessel",)),
    Concept("59441001", "Lymph Node", (68, 172, 100)),
    Concept("12738006", "Brain", (250, 250, 225)),
    Concept("119238007", "Brain Stem"),
    Concept("113305005", "Cerebellum"),
    Concept("5366008", "Hippocampus"),
    Concept("2748008", "Spinal cord", (244, 214, 49)),
    Concept("81745001", "Eye", (194, 142, 0), ("eyeball",)),
    Concept("39937001", "Skin", (177, 122, 101)),
    Concept("89546000", "Skull", (241, 213, 144)),
    Concept("91609006", "Mandible", (222, 198, 101)),
    Concept("51282000", "Vertebra", (226, 202, 134), ("vertebrae",)),
    Concept("54735007", "Sacrum"),
    Concept("113197003", "Rib", (253, 232, 158)),
    Concept("56873002", "Sternum", (244, 217, 154)),
    Concept("51299004", "Clavicle", (205, 179, 108), ("clavicula",)),
    Concept("79601000", "Scapula"),
    Concept("85050009", "Humerus"),
    Concept("71341001", "Femur"),
    Concept("108369006", "Neoplasm", (144, 238, 144), ("tumour", "tumor", "gtv"), is_finding=True),
    Concept("4147007", "Mass", (144, 238, 144), is_finding=True),
    Concept("52988006", "Lesion", is_finding=True),
    Concept("27925004", "Nodule", is_finding=True),
    Concept("367643001", "Cyst", (205, 205, 100), is_finding=True),
    Concept("79654002", "Edema", (140, 224, 228), ("oedema",), is_finding=True),
    Concept("6574001", "Necrosis", (216, 191, 216), is_finding=True),
)
_SIDES: dict[str, Side] = {"left": "left", "l": "left", "right": "right", "r": "right"}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


_CONCEPT_OF_SPELLING = {
    "".join(words): concept
    for concept in CONCEPTS
    for name in (concept.meaning, *concept.synonyms)
    for words in (_words(name), sorted(_words(name)))
}


def identify(name: str) -> tuple[Concept | None, Side | None]:
    """The concept and side that a name such as "Kidney_L" or "liver tumour" stands for.

    A name with any other word in it ("liver vessels") is unknown, since a wrong code is worse
    than none. A finding may have its site in front.
    """
    words = _words(name)
    if concept := _look_up(words):
        return concept, None
    sides = [_SIDES[word] for word in words if word in _SIDES]
    rest = [word for word in words if word not in _SIDES]
    if len(sides) == 1 and (concept := _look_up(rest)):
        return concept, sides[0]
    last = _look_up(rest[-1:])
    if last and last.is_finding and _look_up(rest[:-1]):
        return last, None
    return None, None


def _look_up(words: list[str]) -> Concept | None:
    spellings = ("".join(words), "".join(sorted(words)), "".join(words).removesuffix("s"))
    return next(filter(None, map(_CONCEPT_OF_SPELLING.get, spellings)), None)
