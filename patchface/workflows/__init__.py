"""One module for each job that a user asks for."""
