"""Draws the README's chart from the times that `compare_peers.py --json FILE` wrote.

python scripts/draw_speed_chart.py FILE docs/images/speed.png
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from compare_peers import OURS, REFERENCE

source, target = map(Path, sys.argv[1:])
results = json.loads(source.read_text())
bars = {
    OURS: [times[OURS] for times in results.values()],
    "fastest peer": [
        min(seconds for name, seconds in times.items() if seconds and name != OURS)
        for times in results.values()
    ],
    REFERENCE: [times[REFERENCE] for times in results.values()],
}
figure, axes = plt.subplots(figsize=(8, 5), layout="constrained")
for i, ((name, seconds), colour) in enumerate(
    zip(bars.items(), ["#d1495b", "#30638e", "#b0b7bf"], strict=True)
):
    drawn = axes.barh(
        np.arange(len(results)) + 0.28 * (i - 1), seconds, 0.26, label=name, color=colour
    )
    axes.bar_label(drawn, fmt="%.2g" if name == OURS else "%.3g", padding=3, fontsize=8)
axes.set_yticks(range(len(results)), results)
axes.invert_yaxis()
axes.set_xlabel("Seconds to fit LOF, k = 20, on two cores (shorter is better)")
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False, loc="lower right")
figure.savefig(target, dpi=110)
