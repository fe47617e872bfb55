"""Reading, detecting, aligning and listing faces."""
