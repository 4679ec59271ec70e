"""Scans, photos and masks in and out. Each format's library is imported on first use."""

from lapformer.io.alignment import align, align_masks
from lapformer.io.cine import time_frames
from lapformer.io.coding import MaskCoding
from lapformer.io.discovery import as_source, find_sources, is_image_object
from lapformer.io.probabilities import PackedProbabilities
from lapformer.io.reading import read_channels, read_image, read_mask
from lapformer.io.references import drawn_on
from lapformer.io.source import Found, ReadOptions, Source
from lapformer.io.writing import (
    OutputFormat,
    check_writable,
    map_suffix,
    mask_suffix,
    write_cine,
    write_fractions,
    write_map,
    write_mask,
)

__all__ = [
    "Found",
    "MaskCoding",
    "OutputFormat",
    "PackedProbabilities",
    "ReadOptions",
    "Source",
    "align",
    "align_masks",
    "as_source",
    "check_writable",
    "drawn_on",
    "find_sources",
    "is_image_object",
    "map_suffix",
    "mask_suffix",
    "read_channels",
    "read_image",
    "read_mask",
    "time_frames",
    "write_cine",
    "write_fractions",
    "write_map",
    "write_mask",
]
