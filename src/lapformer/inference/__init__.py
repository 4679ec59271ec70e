"""The predictor, and the runtimes that it can run a network on."""
