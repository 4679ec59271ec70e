"""Scans, photos and masks in and out. Each format's library is imported on first use."""

from lapformer.io.alignment import align, align_masks
from lapformer.io.coding import MaskCoding
from lapformer.io.discovery import find_sources
from lapformer.io.reading import read_channels, read_image, read_mask
from lapformer.io.source import Found, ReadOptions, Source
from lapformer.io.writing import map_suffix, mask_suffix, write_map, write_mask

__all__ = [
    "Found",
    "MaskCoding",
    "ReadOptions",
    "Source",
    "align",
    "align_masks",
    "find_sources",
    "map_suffix",
    "mask_suffix",
    "read_channels",
    "read_image",
    "read_mask",
    "write_map",
    "write_mask",
]
