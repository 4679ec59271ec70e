"""The one download: an encoder's ImageNet weights, from Hugging Face."""

import hashlib
import logging
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from lapformer.errors import LapformerError

log = logging.getLogger(__name__)

REPOSITORY, FILE = "timm/convnext_atto.d2_in1k", "model.safetensors"
SHA256 = "0f70bc49f1896c8c15af857d2d1d418abfaf097a62b4e29a35e6e65b752f5953"
ADDRESS = f"https://huggingface.co/{REPOSITORY}/resolve/main/{FILE}"
ORIGIN = {
    "name": REPOSITORY,
    "credit": "ConvNeXt (Liu et al., 2022), trained on ImageNet-1k by Ross Wightman",
    "terms": "Apache-2.0; ImageNet's own terms allow non-commercial research and education",
}
PATIENCE_SECONDS = 4


def download() -> Path | None:
    """The checked file, from the local cache if it is there. None if it is not to be had."""
    import huggingface_hub as hub
    from huggingface_hub import constants

    # Set here and not in the environment, which other threads may be reading.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    constants.HF_HUB_DISABLE_XET = True
    cached = hub.try_to_load_from_cache(REPOSITORY, FILE)
    if isinstance(cached, str) and is_genuine(Path(cached)):
        return Path(cached)
    try:
        # The download itself would retry for minutes, so first see whether anyone answers.
        url = hub.hf_hub_url(REPOSITORY, FILE)
        hub.get_hf_file_metadata(url, token=False, timeout=PATIENCE_SECONDS)
        log.info("Downloading %s (15 MB), once. Nothing about you or your data is sent.", url)
        again = isinstance(cached, str)
        path = Path(hub.hf_hub_download(REPOSITORY, FILE, token=False, force_download=again))
        if is_genuine(path):
            return path
        reason = "the file has another SHA-256 than expected"
    except Exception as error:  # its HTTP library's errors share no base with its own
        reason = type(error).__name__
    log.warning(
        "warning: Training starts from scratch, and will be less accurate: the ImageNet weights "
        "could not be downloaded (%s). Fetch %s on another machine, and give it as --pretrained.",
        reason,
        ADDRESS,
    )
    return None


def is_genuine(path: Path) -> bool:
    return hashlib.sha256(path.read_bytes()).hexdigest() == SHA256


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except (OSError, SafetensorError) as error:
        raise LapformerError(
            f"--pretrained takes auto, none or a copy of {ADDRESS}; {path} is none of these "
            f"({error}). To start from a lapformer model, use --from."
        ) from error
