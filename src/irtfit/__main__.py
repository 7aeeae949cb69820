import sys

from irtfit.cli import main

sys.exit(main())
