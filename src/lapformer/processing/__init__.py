"""Torch-free array work: from a scan to the network's input, and from its scores to a mask."""
