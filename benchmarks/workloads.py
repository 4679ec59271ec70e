"""The inputs and the calls that the timing scripts share. Imports are local, to keep them light."""


def clinical_ct(scan, out, slices=None):
    """A scan of the 256-pixel copy as a scanner saves it: 512×512 int16 with air and noise.

    With `slices`, it is run through forwards and backwards until there are that many.
    """
    import cv2
    import nibabel
    import numpy as np

    image = nibabel.load(scan)
    small, rng = image.get_fdata(dtype=np.float32), np.random.default_rng(0)
    hu = np.full((512, 512, small.shape[2]), -1000, np.int16, order="F")
    for index in range(small.shape[2]):
        plane = cv2.resize(small[:, :, index], (448, 448))
        plane[cv2.blur(plane, (3, 3)) < -124.5] = -1000
        hu[32:-32, 32:-32, index] = plane + rng.normal(0, 5, plane.shape)
    if slices:
        there_and_back = np.r_[: hu.shape[2], hu.shape[2] - 1 : -1 : -1]
        hu = hu.T[np.resize(there_and_back, slices)].T
    scale = 256 / 448
    to_small = np.diag([scale, scale, 1, 1])
    to_small[:2, 3] = (0.5 - 32) * scale - 0.5
    nibabel.save(nibabel.Nifti1Image(hu, image.affine @ to_small), out)


def same_weights(checkout, checkpoint, model):
    """Weights from the authors' constructor, in their format and imported into ours."""
    import authors
    import torch

    import lapformer

    torch.manual_seed(0)
    torch.save({"model": authors.network(checkout, "cpu").state_dict()}, checkpoint)
    lapformer.import_checkpoint(checkpoint, model, pyramid_levels=3)


def authors_prediction(checkout, checkpoint, device, scan, out):
    """File to mask; with no `out`, from memory to memory."""
    import authors
    import nibabel
    import numpy as np

    model = authors.network(checkout, device, checkpoint).eval()
    if out:
        return lambda _: authors.segment_file(model, scan, out)
    hu = np.asarray(nibabel.load(scan).dataobj)
    return lambda _: authors.segment(model, hu)


def our_prediction(model, device, precision, scan, out):
    import lapformer

    segmenter = lapformer.load(model, device, precision)
    if out:
        return lambda _: segmenter.predict(scan).save(out)
    image = lapformer.read_image(scan)
    return lambda _: segmenter.predict(image)


def authors_step(checkout, device, batch_size):
    import authors

    return authors.training_step(authors.network(checkout, device), batch_size)


def our_step(data, cache_folder, given):
    """The product's own step: sampling, reading, augmentation, loss, optimiser and averaging."""
    from lapformer.hardware import choose_device
    from lapformer.training.planner import make_plan, open_training_data
    from lapformer.training.settings import Settings
    from lapformer.training.stepper import Stepper

    settings = Settings.resolve({"preset": "synapse", "steps": 100} | given)
    device = choose_device(settings.device)
    plan, cache = make_plan(open_training_data(data, settings), settings, device, cache_folder)
    stepper = Stepper(cache, plan, settings, device)
    stepper.optimisers.schedule(0, 0.0)
    return stepper


def seconds_per_step(run):
    """The pace of a finished run over the second half of its curve, when all is warm."""
    import numpy as np

    steps, seconds = np.loadtxt(run.curves, delimiter=",", skiprows=1, usecols=(0, 1)).T
    half = (len(steps) - 1) // 2
    return (seconds[-1] - seconds[half]) / (steps[-1] - steps[half])
