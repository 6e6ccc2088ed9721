"""Times any graph or ONNX model beside the frameworks that are installed."""
