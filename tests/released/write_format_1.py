"""Runs under version 0.2.0, beside photos and two nets, and stores one of everything."""

import json
import sys
from dataclasses import astuple
from pathlib import Path

import patchface
from patchface.engines.torch.solver import TorchSolver

assert Path(patchface.__file__).is_relative_to(sys.argv[1])
faces = {"landmarks": "landmarks.txt"}
settings = patchface.Settings(width=0.1, size=48, batch=4, iterations=5, rate=0.001)
options = {"data": "photos", "settings": settings, "engine": "torch", **faces}

patchface.prepare("photos", "set", **faces)
patchface.calibrate("seeta-256", "photos", "single", scorer="joint-bayesian", **faces)
patchface.calibrate(["arcface-112", "seeta-256"], "photos", "cascade", **faces)
patchface.run("resnet18", out="runs/finished", **options)
patchface.run("cascade", out="runs/cascade", candidates=2, keep=2, **options)

photos, verdicts = sorted(Path("photos").glob("person[01]/*")), {}
for name in ("single", "cascade", "runs/finished/model", "runs/cascade/model"):
    found = patchface.load(name, **faces).verify_pairs((photos[0], x) for x in photos[1:])
    verdicts[name] = list(map(astuple, found))
Path("verdicts.json").write_text(json.dumps(verdicts))

update = TorchSolver.update
TorchSolver.update = lambda solver: sys.exit() if solver.iteration == 3 else update(solver)
patchface.run("resnet18", out="runs/half", **options)
