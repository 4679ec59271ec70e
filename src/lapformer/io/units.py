"""The units of length that files state."""

_MM_PER_UNIT = {
    **dict.fromkeys(("m", "meter", "metre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    # ImageJ escapes its µ.
    **dict.fromkeys(("um", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1e-3),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-6),
}


def millimetres_per(unit: str) -> float | None:
    """None for what is no length, such as "pixel"."""
    return _MM_PER_UNIT.get(unit.strip().casefold().removesuffix("s"))
