"""Every survival estimator, at settings small enough to fit often."""

import cohorta as co

MODELS = {
    "savae": lambda: co.SAVAE(members=2, random_state=0),
    "savae-thesis": lambda: co.SAVAE.thesis(max_epochs=30, random_state=0),
}
