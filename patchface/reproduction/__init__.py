"""`patchface reproduce`: every experiment of both papers, and one report on them."""
