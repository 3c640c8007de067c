"""Training on a set of noisy images: config, data, logs, resume and ranks."""
