from recbole_conf.cli import program

program()
