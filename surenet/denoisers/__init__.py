"""What finds the noise in a frame, and the checkpoints that store it."""
