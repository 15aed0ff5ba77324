"""Rewrites for Enzyme: its differentiated regions, its wrappers, and allocations in loops."""
