"""The tensor names and shapes of the authors' released checkpoints, mapped onto our network."""

import re
from collections.abc import Mapping

from torch import Tensor

from lapformer.errors import LapformerError
from lapformer.nn.network import LaplacianFormer

# Applied in order to one of our names, these give the released one.
_RENAMES = (
    (r"^encoder\.(\d)\.embedding\.conv", r"encoder.patch_embeds.\1.proj"),
    (r"^encoder\.(\d)\.embedding", r"encoder.patch_embeds.\1"),
    (r"^encoder\.(\d)\.blocks", r"encoder.blocks.\1"),
    (r"^encoder\.(\d)\.norm", r"encoder.norms.\1"),
    (r"^bridge\.levels\.(\d)\.queries", r"skip_bridges.0.query_convs.\1"),
    (r"^bridge\.levels\.(\d)\.norm", r"skip_bridges.0.norm_mlps.\1"),
    (r"^bridge\.levels\.(\d)\.feed_forward", r"skip_bridges.0.mlps.\1"),
    (r"^bridge\.levels", "skip_bridges.0.att_levels"),
    (r"^decoder\.(\d)\.expand", r"decoders.\1.expansion_layer"),
    (r"^decoder\.0", "decoders.1"),
    (r"^decoder\.1", "decoders.2"),
    (r"^decoder\.2", "decoders.3"),
    (r"^(decoders\.\d)\.merge", r"\1.concat_linear"),
    (r"^(decoders\.\d)\.blocks", r"\1.layer_former"),
    (r"^head\.classifier", "decoders.3.last_layer"),
    (r"^head", "decoders.3.expansion_layer"),
    (r"expansion_layer\.linear", "expansion_layer.expand"),
    (r"attention_norm", "norm1"),
    (r"feed_forward_norm", "norm2"),
    (r"attention\.blend", "attn.conv_dw.weight"),
    (r"attention", "attn"),
    (r"shortcut\.", "des.proj_"),
    (r"feed_forward", "mlp"),
    (r"(mlp|mlps\.\d)\.norm", r"\1.norm1"),
    (r"widen", "fc1"),
    (r"mix", "dwconv.dwconv"),
    (r"narrow", "fc2"),
)


def from_released(tensors: Mapping[str, Tensor], pyramid_levels: int) -> LaplacianFormer:
    """Our network, holding a released state dict's weights."""
    tensors = {name.removeprefix("module."): tensor for name, tensor in tensors.items()}
    if any(name.startswith("skip_bridges.1.") for name in tensors):
        raise LapformerError("it has repeated bridges, which are not in the paper")
    if "decoders.2.last_layer.weight" in tensors:
        raise LapformerError("it is the three-stage compact network, which is not in the paper")

    def released(name: str) -> Tensor:
        if not isinstance(tensors.get(name), Tensor):
            raise LapformerError(f"tensor {name} is missing")
        return tensors[name]

    classes = released("decoders.3.last_layer.bias").numel()
    network = LaplacianFormer(
        3, classes, "paper", pyramid_levels=pyramid_levels, mixed_shortcut=True
    )
    state = {}
    for ours, expected in network.state_dict().items():
        name = ours
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        tensor = released(name)
        if tensor.squeeze().shape != expected.squeeze().shape:
            raise LapformerError(
                f"tensor {name} has shape {tuple(tensor.shape)}, not {tuple(expected.shape)}"
            )
        if not tensor.isfinite().all():
            raise LapformerError(f"tensor {name} holds NaN or infinity")
        state[ours] = tensor.reshape(expected.shape)
    network.load_state_dict(state)
    return network.eval()
