import sys

sys.path.insert(0, __file__.rpartition("/")[0])
__import__("forward").main("other")
