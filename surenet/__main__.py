"""``python -m surenet``."""

import sys

from surenet.cli import main

sys.exit(main())
