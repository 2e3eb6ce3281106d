import psutil


def memory_limit() -> int:
    return int(psutil.virtual_memory().total)
