"""The manual's table of well-known data sets, on their file names. `#` is a case's number."""

import re
import shlex
from pathlib import Path

import pytest
from small_datasets import files_of, table, touch

MANUAL = Path(__file__).parents[2] / "docs" / "data.md"
BRATS = "HGG/BraTS19_2013_#_1/BraTS19_2013_#_1_{}.nii.gz"
ISLES = "sub-strokecase000#/ses-0001/{}sub-strokecase000#_ses-0001_{}.nii.gz"
IDRID = "2. All Segmentation Groundtruths/a. Training Set/{}/IDRiD_0#_{}.tif"
VERSE = "dataset-01training/{}/sub-verse00#/sub-verse00#_{}"
PH2 = "PH2 Dataset images/IMD00#/IMD00#_{}/IMD00#{}.bmp"
ACDC = "training/patient00#/patient00#_{}.nii.gz"

# (a case's images and masks, the other files beside them)
LAYOUTS = {
    "ACDC": ([ACDC.format("frame01"), ACDC.format("frame01_gt")], [ACDC.format("4d")]),
    "AMOS": (["imagesVa/amos_000#.nii.gz", "labelsVa/amos_000#.nii.gz"], []),
    "BraTS": ([BRATS.format(part) for part in ("flair", "t1", "t1ce", "t2", "seg")], []),
    "BUSI": (["benign/benign (#).png", "benign/benign (#)_mask.png"], []),
    "CAMUS": ([f"patient000#/patient000#_2CH_ED{end}.nii.gz" for end in ("", "_gt")], []),
    "GlaS": (["train_#.bmp", "train_#_anno.bmp"], []),
    "ISIC": (
        ["Training_Data/ISIC_0#.jpg", "Training_Part1_GroundTruth/ISIC_0#_segmentation.png"],
        ["Training_Data/ISIC_0#_superpixels.png"],
    ),
    "ISLES": (
        [
            *(
                ISLES.format(*each)
                for each in (("anat/", "FLAIR"), ("dwi/", "adc"), ("dwi/", "dwi"))
            ),
            "derivatives/" + ISLES.format("", "msk"),
        ],
        [],
    ),
    "Kvasir-SEG": (["images/cju#qkw.jpg", "masks/cju#qkw.jpg"], []),
    "LiTS": (["Training Batch #/volume-#.nii", "Training Batch #/segmentation-#.nii"], []),
    "MoNuSeg": (["Test_Folder/img/TCGA-A#.tif", "Test_Folder/labelcol/TCGA-A#.png"], []),
    "PROMISE12": (["training_data/Case0#.mhd", "training_data/Case0#_segmentation.mhd"], []),
    "REFUGE": (["Test400/T000#.jpg", "REFUGE-Test400-GT/Disc_Cup_Masks/G/T000#.bmp"], []),
    "TotalSegmentator": (
        [
            "s000#/ct.nii.gz",
            *(f"s000#/segmentations/{n}.nii.gz" for n in ("aorta", "vertebrae_T1")),
        ],
        [],
    ),
    "AbdomenAtlas": (
        ["B_0#/ct.nii.gz", "B_0#/segmentations/aorta.nii.gz", "B_0#/segmentations/liver.nii.gz"],
        ["B_0#/combined_labels.nii.gz"],
    ),
    "autoPET": (
        ["PETCT_0#/01-23-PET-CT-#/SUV.nii.gz", "PETCT_0#/01-23-PET-CT-#/SEG.nii.gz"],
        ["PETCT_0#/01-23-PET-CT-#/CT.nii.gz"],
    ),
    "CHASE_DB1": (["Image_0#L.jpg", "Image_0#L_1stHO.png"], ["Image_0#L_2ndHO.png"]),
    "DRIVE": (
        ["training/images/2#_training.tif", "training/1st_manual/2#_manual1.gif"],
        ["training/mask/2#_training_mask.gif"],
    ),
    "HRF": (["images/0#_dr.JPG", "manual1/0#_dr.tif"], ["mask/0#_dr_mask.tif"]),
    "IDRiD": (
        [
            "1. Original Images/a. Training Set/IDRiD_0#.jpg",
            IDRID.format("1. Microaneurysms", "MA"),
            IDRID.format("2. Haemorrhages", "HE"),
        ],
        [],
    ),
    "KiTS": (
        ["case_0000#/imaging.nii.gz", "case_0000#/segmentation.nii.gz"],
        ["case_0000#/instances/kidney_instance-1_annotation-1.nii.gz"],
    ),
    "Montgomery": (
        [
            f"{folder}/MCUCXR_000#_0.png"
            for folder in ("CXR_png", "ManualMask/leftMask", "ManualMask/rightMask")
        ],
        [],
    ),
    "PH2": (
        [PH2.format("Dermoscopic_Image", ""), PH2.format("lesion", "_lesion")],
        [PH2.format("roi", "_R1_Label4")],
    ),
    "VerSe": (
        [VERSE.format("rawdata", "ct.nii.gz"), VERSE.format("derivatives", "seg-vert_msk.nii.gz")],
        [VERSE.format("derivatives", "snp.png")],
    ),
}


def options_for(name):
    section = MANUAL.read_text(encoding="utf-8").split("### Well-known data sets")[1]
    rows = re.findall(r"^\| (.*?) \| (.*) \|$", section, re.M)
    options = next(options for names, options in rows if name in names.split(", "))
    words = [] if options == "None" else shlex.split(options.strip("`"))
    return {
        flag.removeprefix("--"): value for flag, value in zip(words[::2], words[1::2], strict=True)
    }


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_manuals_options_read_it(tmp_path, name):
    own, others = LAYOUTS[name]
    touch(tmp_path, *(path.replace("#", number) for path in own + others for number in "123"))
    dataset = table(tmp_path, **options_for(name))
    assert files_of(dataset) == [tuple(path.replace("#", n) for path in own) for n in "123"]
    assert dataset.patients.startswith("3 patients") and not dataset.errors + dataset.unpaired
    assert all(mask.class_name for case in dataset.cases if case.masks[1:] for mask in case.masks)
