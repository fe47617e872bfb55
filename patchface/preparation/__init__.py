"""From photos of people to an aligned set."""
