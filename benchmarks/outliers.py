"""How many images of each folder does a model warn of, and why?

python benchmarks/outliers.py skin-lesion ISIC_VALIDATION ISIC_TEST POLYPS
"""

import argparse
import re
from collections import Counter
from pathlib import Path

import lapformer
from lapformer.io import find_sources


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("folders", nargs="+", type=Path, help="of images only")
    given = parser.parse_args()
    segmenter = lapformer.load(given.model)
    print("| Images | Count | Warned of | Warnings |\n|---|---|---|---|")
    for folder in given.folders:
        sources = find_sources([folder]).sources
        cases = [segmenter.predict(lapformer.read_image(source)).warnings for source in sources]
        kinds = Counter(re.split(r"[\d(:]", text)[0].strip() for case in cases for text in case)
        reasons = "; ".join(f"{kind}: {count}" for kind, count in kinds.most_common())
        warned = sum(1 for warnings in cases if warnings)
        print(f"| {folder} | {len(cases)} | {warned} ({warned / len(cases):.1%}) | {reasons} |")


if __name__ == "__main__":
    main()
