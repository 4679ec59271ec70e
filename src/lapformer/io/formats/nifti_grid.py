"""A NIfTI header states its grid up to three times: as sform, as qform and as pixdim."""

from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header

from lapformer.io.image import Geometry
from lapformer.io.stored import header_of

_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # metres and micrometres; all else is taken for mm
_GRID_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def affine_of(header: Any, file: object) -> tuple[np.ndarray, tuple[str, ...]]:
    """Voxel index to RAS millimetres, and a note for each doubt about it."""
    sform, has_qform = header.get_sform(), header["qform_code"] > 0
    notes: list[str] = []
    if header["sform_code"] > 0 and np.isfinite(sform).all() and np.linalg.det(sform):
        affine, notes = _settle_spacing(sform, header, file)
        if has_qform and not notes and not _agree(header.get_qform(), affine):
            notes = [f"The qform and sform of {file} disagree. The sform is used; masks keep both."]
    elif has_qform:
        affine = header.get_qform()
    else:
        affine = header.get_base_affine()
        notes = [f"{file} states no orientation, so left and right may be swapped."]
    affine[:3] *= _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)
    return affine, tuple(notes)


def header_for(geometry: Geometry, channels: int, dtype: np.dtype) -> Any:
    """A fresh header that takes the grid from the source's, and none of its free text."""
    source = header_of(geometry).nifti
    header: Any = Nifti2Header() if isinstance(source, Nifti2Header) else Nifti1Header()
    header.set_data_shape(geometry.shape if channels == 1 else (*geometry.shape, channels))
    header.set_data_dtype(dtype)
    header.set_slope_inter(1, 0)
    if source is not None:
        for name in _GRID_FIELDS:
            header[name] = source[name]
        header["pixdim"][4:] = 1
        return header
    header.set_xyzt_units("mm")
    header.set_sform(geometry.affine, "scanner")
    header.set_qform(geometry.affine, "scanner")
    if not _agree(header.get_qform(), header.get_sform()):
        header["qform_code"] = 0  # a qform cannot hold a shear
    return header


def _settle_spacing(sform: np.ndarray, header: Any, file: object) -> tuple[np.ndarray, list[str]]:
    """A step of exactly 1 in the sform is a placeholder wherever pixdim says otherwise."""
    steps = np.linalg.norm(sform[:3, :3], axis=0)
    pixdim = np.abs(header["pixdim"][1:4].astype(float))
    is_stated = (pixdim > 0) & (np.arange(3) < header["dim"][0])
    differs = is_stated & ~np.isclose(steps, pixdim, rtol=0.01, atol=0)
    if not differs.any():
        return sform, []
    conflict = f"In {file}, pixdim says {_text(pixdim)} and the sform {_text(steps)}."
    is_unit = np.isclose(steps, 1, rtol=1e-4)
    if not is_unit[differs].all():
        return sform, [f"{conflict} The sform is used; masks keep both."]
    scaled = sform * [*np.where(differs, pixdim, 1), 1]
    gives_directions_only = is_unit.all()
    return scaled, [] if gives_directions_only else [f"{conflict} pixdim is used, as in ITK."]


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    return np.allclose(first, second, rtol=0, atol=0.01)


def _text(spacing: np.ndarray) -> str:
    return "×".join(f"{step:.4g}" for step in spacing)
