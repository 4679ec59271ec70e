"""The libraries that can run a network."""

from lapformer.environment import prepare_environment

prepare_environment()
