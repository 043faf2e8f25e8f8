import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("output", ["top.csv", "top.parquet"])
def test_only_top_writes_the_highest_rows_of_a_knn_fit_in_order(run, output):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=[*"abc"])
    table[:250].to_csv("one.csv", index=False)
    table[250:].to_csv("two.csv", index=False)
    run("score one.csv two.csv -d knn -k 7 -o all.csv")
    printed = run(f"score one.csv two.csv --only-top 12 -k 7 -o {output}").stdout
    expected = pd.read_csv("all.csv").nlargest(12, "outlier_score").iloc[:, :4]
    found = pd.read_csv(output) if output.endswith("csv") else pd.read_parquet(output)
    pd.testing.assert_frame_equal(found, expected.reset_index(drop=True))
    assert printed.splitlines()[3].split()[0] == str(expected.index[0] + 1)


@pytest.mark.parametrize("option", ["-d lof", "--threshold 0", "--p-values", "-m model.fo"])
def test_only_top_refuses_what_it_cannot_heed(run, option):
    assert "can't heed" in run(f"score rows.csv --only-top 3 {option}", fails=True).stderr
