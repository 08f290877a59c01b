"""Every survival estimator, at settings small enough to fit often."""

import cohorta as co

MODELS = {
    "savae": lambda: co.SAVAE(members=2, random_state=0),
    "savae-thesis": lambda: co.SAVAE.thesis(max_epochs=30, random_state=0),
    "cox": co.CoxPH,
    "coxnet": lambda: co.CoxNet(penalties=5),
    "fine-gray": co.FineGray,
    "aft": lambda: co.AFT(distribution="lognormal", imputations=3),
    "weibull-ph": lambda: co.ParametricPH(imputations=3),
    "deepsurv": lambda: co.DeepSurv(members=2, random_state=0),
    "deephit": lambda: co.DeepHit(members=2, random_state=0),
    "nnet": lambda: co.NnetSurvival(members=2, random_state=0),
    "forest": lambda: co.SurvivalForest(trees=15, bins=12, random_state=0),
    "boosting": lambda: co.BoostedTrees(max_trees=20, random_state=0),
    "blend": lambda: co.Blend([co.CoxPH(), co.SurvivalForest(trees=10, bins=12)], folds=3, random_state=0),
}
