"""Train and evaluate one model: python run_recbole_conf.py --model=UAMF --dataset=ml-100k"""

from recbole_conf.cli import program

if __name__ == "__main__":
    program("run")
