import os
import time

while not os.environ.get("GO_ON"):
    time.sleep(1)
