"""What the two papers report, as they print it. Accuracies are in percent."""

PATCH_TABLE_3 = {
    "Separate-Alex": ("96.40 ± 0.26", "89.72 ± 0.73"),
    "Joint-Alex": ("97.72 ± 0.25", "92.32 ± 0.40"),
    "Separate-Res": ("97.88 ± 0.21", "89.84 ± 0.92"),
    "Joint-Res": ("98.42 ± 0.24", "92.72 ± 0.31"),
}
"""LFW and YouTube Faces, after softmax alone."""

PATCH_TABLE_4 = {
    "Separate-Alex": ("94.60", "95.71", "95.95", "96.07"),
    "Joint-Alex": ("96.57", "97.53", "97.68", "97.72"),
    "Separate-Res": ("97.15", "97.78", "97.81", "97.79"),
    "Joint-Res": ("97.84", "98.34", "98.30", "98.34"),
}
"""Occlusion, pose, expression and illumination."""

PATCH_TABLE_5 = {
    "Joint-Alex": "98.03 ± 0.23",
    "Joint-Res": "98.70 ± 0.16",
    "Web-Scale": "98.37",
    "VGG": "97.27",
    "MultiBatch": "98.20",
    "DeepFace, 3 nets": "97.15 ± 0.27",
    "DeepFace, 7 nets": "97.35 ± 0.25",
    "WebFace": "97.73 ± 0.31",
    "DeepID": "97.45 ± 0.26",
    "DeepID2": "98.97 ± 0.25",
    "FaceNet": "99.63",
}
PATCH_TABLE_6 = {
    "Joint-Alex": "92.32 ± 0.40",
    "Joint-Res": "93.12 ± 0.43",
    "VGG": "97.30",
    "DeepFace": "91.40 ± 1.1",
    "WebFace": "92.24 ± 1.28",
    "DeepID2+": "93.20 ± 0.2",
    "FaceNet": "95.12",
}

CASCADE_NETS = (
    ("97.28", "5"),
    *((x, "60") for x in ("99.22", "99.10", "99.05", "98.57", "98.75", "98.08", "98.26", "98.55")),
)
"""Table I's first nine rows, with milliseconds: MFM-FaceNet, and RES-FaceNet on each patch."""
CASCADE_STAGES = {
    "Stage 2 without stage 1's features": ("99.34", "60"),
    "Stage 3 without stage 1's features": ("99.71", "480"),
    "Stage 1": ("98.28", "5"),
    "Stage 2": ("99.32", "65"),
    "Stage 3": ("99.72", "485"),
}
CASCADE_TABLE_2 = {
    "The cascade": "99.72",
    "DeepFace": "97.35",
    "DeepID2": "98.97",
    "WebFace": "97.73",
    "FaceNet": "99.63",
    "Face++": "99.50",
    "VGG": "97.27",
}
CASCADE_TABLE_3 = {"The cascade": "93.10", "DeepFace": "91.40", "WebFace": "90.60", "VGG": "91.60"}
