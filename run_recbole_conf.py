"""Train and evaluate one model: python run_recbole_conf.py --model=UAMF --dataset=ml-100k"""

import sys

from recbole_conf.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
