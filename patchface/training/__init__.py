"""From an aligned set to a trained model."""
