class BaseAPI:
    def __init__(self):
        self.without_strict_jsonformat_sys_prompt = "You keep notes for the user."
