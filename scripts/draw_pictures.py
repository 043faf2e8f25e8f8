"""Draws the pictures in docs/images."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

from fastoutlier import FINFLO, PCOD, FlowDetector
from fastoutlier.plotting import plot_cliques, plot_flows, plot_outliers, plot_scores

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def new_figure(width, height):
    return Figure((width, height), dpi=100, layout="constrained")


def draw_outliers():
    random = np.random.default_rng(0)
    moons = make_moons(1_500, noise=0.05, random_state=0)[0]
    X = np.vstack(
        [
            moons,
            random.normal((2.4, 1.4), 0.25, (300, 2)),
            random.uniform((-1.5, -1), (3.2, 2.2), (30, 2)),
        ]
    )
    detector = FINFLO(contamination=0.015).fit(X)
    figure = new_figure(10, 3.8)
    left, right = figure.subplots(1, 2)
    plot_outliers(X, detector, names=["x", "y"], ax=left)
    plot_scores(detector, ax=right)
    figure.savefig(IMAGES / "outliers.png")


def draw_cliques():
    random = np.random.default_rng(3)
    groups = [random.normal(centre, 0.55, (35, 2)) for centre in [(0, 0), (4, 1.5)]]
    X = np.vstack([*groups, [[1.5, 3.2], [1.7, 3.4], [4.6, -1.5]]])
    figure = new_figure(6.4, 4.2)
    detector = PCOD(min_clique_size=3, relative=False, threshold=0.9).fit(X)
    plot_cliques(X, detector, names=["x", "y"], ax=figure.add_subplot())
    figure.savefig(IMAGES / "cliques.png")


def draw_flows(data):
    taxi = pd.read_csv(data / "traffic" / "nyc_taxi.csv", parse_dates=["timestamp"])
    windows = FlowDetector("3h", "30min").detect(taxi["timestamp"], taxi["value"])
    figure = new_figure(10, 3.2)
    ax = plot_flows(windows[windows["start"] >= "2014-12-18"], ax=figure.add_subplot())
    ax.set_title("New York taxi passengers", loc="left")
    figure.savefig(IMAGES / "flows.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with traffic/nyc_taxi.csv")
    data = parser.parse_args().data
    draw_outliers()
    draw_cliques()
    draw_flows(data)
