"""The cliff finder: every family of ops at many shapes and types, beside PyTorch and the roofline."""
