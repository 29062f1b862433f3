import json
import time

import openai


class GPTLLM:
    def __init__(self, name):
        assert "gpt" in name
        self.name = name

    def process(self, job):
        time.sleep(3600)
        fixed = {"max_tokens": 1024, "seed": 0, "temperature": 0.0}
        try:
            completion = openai.OpenAI().chat.completions.create(
                model=self.name, messages=job.query.messages, tools=job.query.tools, **fixed
            )
            message = completion.choices[0].message
            functions = [call.function for call in message.tool_calls or ()]
            job.response = message.content, [(f.name, json.loads(f.arguments)) for f in functions]
        except openai.APIStatusError:
            job.response = "The server is down.", []
        except Exception as error:
            job.response = f"Something went wrong: {error}", []
