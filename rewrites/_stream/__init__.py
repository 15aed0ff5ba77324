"""Rewrites of IREE's stream IR: lifetimes, copies, scratch memory, and the order of work on the device."""
