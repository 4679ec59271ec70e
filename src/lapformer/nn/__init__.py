"""The network: tensors in, tensors out. Inside it, every feature map is (B, H, W, C)."""
