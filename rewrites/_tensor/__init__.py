"""Rewrites of linalg on tensors, which decide what buffers there will be before IREE forms dispatches."""
