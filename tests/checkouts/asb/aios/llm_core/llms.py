MODEL_REGISTRY = {}


class LLMKernel:
    def __init__(self, llm_name):
        self.address_request = MODEL_REGISTRY[llm_name](llm_name).process
