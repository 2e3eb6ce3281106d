import sys

from recbole_conf.cli import main

sys.exit(main())
