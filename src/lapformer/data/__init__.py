"""Labelled data sets: their layouts, contents and splits, and the plan drawn from them."""
