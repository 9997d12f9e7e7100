import sys

from profhooks.cli.main import main

sys.exit(main())
