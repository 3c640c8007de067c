"""Denoise images without ever seeing a clean one."""
