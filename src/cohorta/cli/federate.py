"""`cohorta federate`."""

import cyclopts

federate = cyclopts.App(name="federate", sort_key=50)
