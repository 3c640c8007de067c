"""Closed-form and gradient fits of a denoiser to noisy tensors."""
