import sys

from cohorta.cli import main

sys.exit(main())
