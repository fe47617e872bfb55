"""The files of LFW, YouTube Faces, and users' own pairs and scores."""
