class LLMRequestQueue:
    add_message = [].append
