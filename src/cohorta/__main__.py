import sys

from cohorta.cli import launch

sys.exit(launch())
