"""Writes visits.csv: a made-up log of a clinic, one row a visit, to try the commands on."""

import csv

import numpy as np

# For each stage and treatment: the burden of one visit, and the chances of (recovered, mild, severe).
COURSE = {
    "mild": {"watch": (1, [0.15, 0.70, 0.15]), "tablets": (2, [0.45, 0.50, 0.05])},
    "severe": {"tablets": (5, [0.05, 0.30, 0.65]), "surgery": (10, [0.70, 0.20, 0.10])},
}
rng = np.random.default_rng(0)
with open("visits.csv", "w", newline="") as file:
    writer = csv.writer(file)
    writer.writerow(["episode", "state", "action", "next_state", "cost", "terminated"])
    for patient in range(3000):
        stage = "mild"
        while stage != "recovered":
            treatment = rng.choice(list(COURSE[stage]))
            burden, chances = COURSE[stage][treatment]
            after = rng.choice(["recovered", "mild", "severe"], p=chances)
            writer.writerow([patient, stage, treatment, after, burden, after == "recovered"])
            stage = after
