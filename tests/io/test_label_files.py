"""Class names in the files of ITK-SNAP, 3D Slicer and CVAT."""

import pytest

from lapformer.errors import LapformerError
from lapformer.io.label_files import LabelEntry, read_label_file

FILES = {
    "snap.label": (
        "################\n# ITK-SnAP Label Description File\n################\n"
        '    0     0    0    0        0  0  0    "none"\n'
        '    1   250   50   83     0.50  1  1    "Milz ü"\n'
    ),
    "slicer.ctbl": "# Color table file\n# 2 values\n0 none 0 0 0 0\n1 Milz ü 250 50 83 255\n",
    "slicer.csv": (
        "LabelValue,Name,Color_R,Color_G,Color_B,Color_A,Category_CodingScheme\n"
        '0,none,0,0,0,0,\n1,"Milz ü",250,50,83,255,SCT\n'
    ),
    "spreadsheet.csv": (
        "name;labelvalue;Color_R;Color_G;Color_B\n;;;;\nnone;0;0;0;0\nMilz ü; 1;250;50;83"
    ),
    "labelmap.txt": "# label:color_rgb:parts:actions\nnone:0,0,0::\nMilz ü:250,50,83::\n\n",
    "quoted.txt": '# label:color_rgb:parts:actions\n"none:0,0,0::"\n"Milz ü:250,50,83::"\n',
    "cells.txt": "# label:color_rgb:parts:actions\t\t\nnone:0\t0\t0::\nMilz ü:250\t50\t83::\n",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_ids_names_and_colours_are_read(tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(FILES[name], encoding, newline=newline)
    expected = [LabelEntry(0, "none", (0, 0, 0)), LabelEntry(1, "Milz ü", (250, 50, 83))]
    assert read_label_file(tmp_path / name) == expected


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, name, encoding):
    (tmp_path / name).write_text(FILES[name], encoding)
    with pytest.raises(LapformerError, match=f"{name} is not UTF-8"):
        read_label_file(tmp_path / name)


def test_a_broken_line_is_named(tmp_path):
    (tmp_path / "a.txt").write_text(FILES["labelmap.txt"] + "liver:1,2::", "utf-8")
    with pytest.raises(LapformerError, match=r"CVAT.*a\.txt.*'liver:1,2::'"):
        read_label_file(tmp_path / "a.txt")


@pytest.mark.parametrize(
    "text", ["", "MIT License\n\nCopyright: 2020", "case01\ncase02", "0 12 40 18 60 1", "a,b\n1,2"]
)
@pytest.mark.parametrize("suffix", [".txt", ".csv"])
def test_other_text_is_no_label_file(tmp_path, text, suffix):
    (tmp_path / f"a{suffix}").write_text(text)
    assert read_label_file(tmp_path / f"a{suffix}") is None
