import sys

from deepfm_core.cli import main

sys.exit(main())
