"""What is not noise, and must be kept from the shrinkers: invalid pixels, spikes and banding."""
