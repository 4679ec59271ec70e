import os
from pathlib import Path

import pytest
from hypothesis import settings

# For the programs that tests start, too. Test processes run side by side, so each has one thread.
os.environ["OMP_NUM_THREADS"] = "1"
# No download, and none found from before.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HOME"] = os.environ["HF_HUB_CACHE"] = str(Path(__file__).parent / "no-downloads")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def kept_graph():
    """Spare every run of the tests' own design the exporter."""
    from designs import TESTS_GRAPHS

    from lapformer.model import onnx_graph

    onnx_graph.KEPT_IN.append(TESTS_GRAPHS)


@pytest.fixture(scope="session")
def shared():
    """Public data and format samples beside the checkout. They are not ours to commit."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the data folder ../shared")
    return folder


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Eight small labelled volumes, in images/ and masks/."""
    from lapformer.data.phantoms import write_phantoms

    folder = tmp_path_factory.mktemp("phantoms")
    write_phantoms(folder, range(8), (64, 64, 12))
    return folder


@pytest.fixture(scope="session")
def run(phantoms, tmp_path_factory):
    """A run that has learned the phantoms well enough to be worth predicting with."""
    from helpers import TINY

    import lapformer

    settings = TINY | {"steps": 400, "batch_size": 8, "mirror": True, "learning_rate": 0.015}
    return lapformer.train(phantoms, tmp_path_factory.mktemp("trained") / "run", **settings)


@pytest.fixture(scope="session")
def scan(phantoms):
    return phantoms / "images" / "synthetic_00.nii.gz"


@pytest.fixture
def case(tmp_path):
    """`case("brats")` builds that input of `cases.py`, and returns its folder."""
    from cases import CASES

    def build(name):
        folder = tmp_path / name
        folder.mkdir()
        CASES[name](folder)
        return folder

    return build
