"""The paper's authors' network as a peer, from a checkout whose path is given.

Their scripts need CUDA and their own data files, so their network class runs in float32 in a
loop like theirs. As a command: authors.py CHECKOUT CHECKPOINT SCAN MASK DEVICE
"""

import sys

import nibabel
import numpy as np
import torch
from scipy.ndimage import zoom

SIDE = 224


def network(checkout, device, checkpoint=None):
    sys.path.insert(0, str(checkout))
    from networks.LaplacianFormer import LaplacianFormer

    model = LaplacianFormer(num_classes=9, pyramid_levels=3)
    if checkpoint:
        model.load_state_dict(torch.load(checkpoint, weights_only=True)["model"])
    return model.to(device)


@torch.no_grad()
def segment(model, hu):
    """One slice at a time: cubic zoom to 224, argmax, nearest zoom back."""
    device = next(model.parameters()).device
    mask = np.zeros(hu.shape, np.uint8, order="F")
    for index in range(hu.shape[2]):
        plane = (hu[:, :, index].clip(-125, 275).astype(np.float32) - 75) / 200
        small = torch.from_numpy(zoom(plane, SIDE / np.array(plane.shape), order=3)).to(device)
        labels = model(small.expand(1, 3, -1, -1)).argmax(dim=1)[0].cpu().numpy()
        mask[:, :, index] = zoom(labels, np.array(plane.shape) / SIDE, order=0)
    return mask


def segment_file(model, scan, out):
    image = nibabel.load(scan)
    mask = segment(model, np.asarray(image.dataobj))
    nibabel.save(nibabel.Nifti1Image(mask, image.affine), out)


def training_step(model, batch_size):
    """A function that does one forward pass, backward pass and SGD update, with no augmentation."""
    device = next(model.parameters()).device
    images = torch.randn(batch_size, 3, SIDE, SIDE, device=device)
    labels = torch.randint(9, (batch_size, SIDE, SIDE), device=device)
    optimiser = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=1e-4)

    def step(_):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimiser.step()

    return step


if __name__ == "__main__":
    checkout, checkpoint, scan, out, device = sys.argv[1:]
    segment_file(network(checkout, device, checkpoint).eval(), scan, out)
