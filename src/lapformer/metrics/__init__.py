"""Overlap, surface distances and statistics over cases: arrays in, numbers out."""
