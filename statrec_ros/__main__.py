"""`python -m statrec_ros` is `statrec`."""

import sys

from statrec_ros.cli.main import main

sys.exit(main())
