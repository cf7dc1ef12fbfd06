"""Print the table of scores in the README and the manual, from the recorded runs of LEM and its peers."""

from markdown_table import print_table
from yardstick import scores
from yardstick.tasks import PACKAGE_DIRECTORY

SUITE_DESCRIPTIONS = {
    "engineering": "Constrained engineering designs",
    "pareto": "Designs with several objectives",
    "calibration": "Model fits, from residuals",
    "tuning": "Measured tables of networks and GPU kernels",
    "lab": "Measured tables of reaction yields",
    "noisy": "Noisy objectives; the score is a regret",
    "passfail": "Synthetic: pass or fail constraints",
    "graded": "Synthetic: graded constraints",
    "mixed": "Synthetic: mixed variables",
    "scarce": "Synthetic: mixed, with 150 evaluations",
    "crashes": "Synthetic: mixed, with crashes",
    "continuous": "Synthetic: continuous",
    "large": "Synthetic: 100 variables",
}
PEER_NAMES = {
    "catcma": "CatCMA",
    "dfols": "DFO-LS",
    "nomad": "NOMAD",
    "optuna-gp": "Optuna GP",
    "optuna-tpe": "Optuna TPE",
    "pycma-lq": "lq-CMA-ES",
    "scipy-cobyla": "COBYLA",
    "scipy-powell": "Powell",
}


def format_row(suite: str) -> list[str]:
    peer_rows, lem_rows = (
        [row for row in scores.load_rows(PACKAGE_DIRECTORY / name) if row["suite"] == suite]
        for name in ("peers.jsonl", "lem.jsonl")
    )
    peer, runs = next(iter(scores.rank_optimizers(peer_rows).items()))
    if {(row["problem"], row["seed"]) for row in runs} != {(row["problem"], row["seed"]) for row in lem_rows}:
        raise SystemExit(f"{suite}: lem.jsonl and the runs of {peer} differ in their problems or seeds")
    peer_score, score = scores.compute_score(runs), scores.compute_score(lem_rows)
    numbers = [f"{peer_score:,.0f}", f"{score:,.0f}", f"{peer_score / score:.1f}"]
    return [suite, SUITE_DESCRIPTIONS[suite], PEER_NAMES.get(peer, peer), *numbers]


if __name__ == "__main__":
    print_table(["Suite", "Problems", "Best peer", "Its score", "LEM", "Ratio"], map(format_row, SUITE_DESCRIPTIONS))
