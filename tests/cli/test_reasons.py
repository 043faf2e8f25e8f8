import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("model", ["", "-m model.fo"])
def test_the_output_has_a_reason_for_each_flagged_row(run, model):
    table = pd.DataFrame(np.random.default_rng(0).normal(85, 2, (500, 2)), columns=["=x", "y"])
    table.loc[7, "=x"] = 1499
    table.assign(order_id=[f"A{at:05}" for at in range(500)]).to_csv("rows.csv", index=False)
    run("fit rows.csv -o model.fo")
    run(f"score rows.csv {model} --key order_id -o out.csv")
    out = pd.read_csv("out.csv")
    assert [*out] == ["order_id", "outlier_score", "is_outlier", "outlier_reason"]
    assert (out["outlier_reason"].notna() == out["is_outlier"]).all()
    assert out["outlier_reason"][7].startswith("'=x = 1499, where similar rows hold about 8")


@pytest.mark.parametrize("option", ["--key nobody -o out.csv", "--key a", "--report out.pdf"])
def test_a_wrong_option_is_named(run, option):
    pd.DataFrame({"a": [1, 2, 4]}).to_csv("rows.csv", index=False)
    assert any(
        word in run(f"score rows.csv {option}", fails=True).stderr for word in option.split()[:2]
    )
