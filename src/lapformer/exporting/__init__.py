"""The network as ONNX: the graph that model folders keep, and the one-file export."""
