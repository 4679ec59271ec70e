"""A model, from its folder to a mask. Torch is imported only where a network is built."""
