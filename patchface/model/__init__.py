"""A model, its folder, and the ways in and out of one."""
