import time


class FIFOScheduler:
    def __init__(self, llm):
        self.llm = llm

    def start(self):
        time.sleep(3600)

    stop = start
