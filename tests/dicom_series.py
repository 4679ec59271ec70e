"""Writing a volume as a scanner would export it."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

PATIENT_NAME = "Doe^Jane"
PATIENT_ID = "MRN-4711"


def write_ct_series(folder, hounsfield, affine, seed=0, slopes=None, **attributes):
    """Write one file per slice, with shuffled names and instance numbers and no suffix.

    Args:
        hounsfield: (columns, rows, slices), from −1024 up.
        affine: Voxel index to RAS millimetres.
        slopes: RescaleSlope of each slice.
        attributes: DICOM keywords to set on every slice; a function is given the slice's index.

    Returns:
        The paths, in the order of the volume's slices.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lps = np.diag([-1, -1, 1, 1]) @ affine
    spacing = np.linalg.norm(lps[:3, :3], axis=0)
    study, series, frame_of_reference = (generate_uid() for _ in range(3))
    paths = []
    for index, number in enumerate(np.random.default_rng(seed).permutation(hounsfield.shape[2])):
        slope = 1 if slopes is None else slopes[index]
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.update(
            {
                "SOPClassUID": CTImageStorage,
                "Modality": "CT",
                "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
                "PatientName": PATIENT_NAME,
                "PatientID": PATIENT_ID,
                "StudyInstanceUID": study,
                "SeriesInstanceUID": series,
                "FrameOfReferenceUID": frame_of_reference,
                "SeriesNumber": 2,
                "InstanceNumber": int(number) + 1,
                "ImagePositionPatient": _decimals((lps @ [0, 0, index, 1])[:3]),
                "ImageOrientationPatient": _decimals((lps[:3, :2] / spacing[:2]).T.ravel()),
                "PixelSpacing": _decimals(spacing[1::-1]),
                "SliceThickness": _decimals(spacing)[2],
                "RescaleSlope": slope,
                "RescaleIntercept": -1024,
            }
        )
        stored = np.rint((hounsfield[:, :, index].T.astype(np.float32) + 1024) / slope)
        image.set_pixel_data(stored.astype(np.uint16, order="C"), "MONOCHROME2", 16)
        image.update({k: v(index) if callable(v) else v for k, v in attributes.items()})
        paths.append(folder / f"IM{seed}{number:04d}")
        image.save_as(paths[-1], enforce_file_format=True)
    return paths


def _decimals(values):
    return [round(float(value), 7) for value in values]
